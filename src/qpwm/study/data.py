"""The data stages in memory, for estimates, benchmarks and tests. The workflow stores each one."""

from dataclasses import replace
from typing import NamedTuple

from qpwm.beliefs.exact import exact_posteriors
from qpwm.beliefs.live import live_posteriors
from qpwm.objectives.objective import Supervision
from qpwm.responses.building import profiles_of
from qpwm.responses.pairing import training_pairs
from qpwm.settings import Settings
from qpwm.simulation.collection import collect_histories, collect_replay
from qpwm.simulation.live import Live
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.training.batches import Experience


class TrainingData(NamedTuple):
    experience: Experience
    supervision: Supervision
    posteriors: Categoricals


def training_data(task: Task, settings: Settings) -> TrainingData:
    """With exact posteriors and responses where they exist. Training costs the same."""
    seed, section = settings.data_seed, replace(settings.responses, exact=True)
    replay = collect_replay(task, settings.replay, seed, "train")
    histories, *_ = collect_histories(task.simulator, settings.histories, seed)
    if isinstance(task.simulator, Live):
        particles, key = settings.beliefs.particles, stream(seed, "particles", "train")
        posteriors: Categoricals = live_posteriors(task.simulator, histories, particles, key)
    else:
        posteriors = exact_posteriors(task.simulator, histories)
    profiles = profiles_of(task, posteriors, section, stream(seed, "responses", "train"))
    pairs = training_pairs(profiles, settings.pairs.groups, stream(seed, "pairs", "train"))
    supervision = Supervision.of(task, histories, posteriors, profiles, pairs)
    return TrainingData(Experience.of(task, replay), supervision, posteriors)
