"""The data stages in memory, for benchmarks and tests. The workflow stores each one."""

from dataclasses import replace
from typing import NamedTuple

from qpwm.streams import stream
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience
from qpwm.tasks.collection import collect_histories, collect_replay
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.responses.pairing import training_pairs
from qpwm.tasks.sampled.task import SampledTask


class TrainingData(NamedTuple):
    experience: Experience
    supervision: Supervision
    posteriors: Categoricals


def training_data(task, settings):
    """Make a task's training data, with exact posteriors and responses where they exist."""
    seed, section = settings.data_seed, replace(settings.responses, exact=True)
    replay = collect_replay(task, settings.replay, seed, "train")
    histories, *_ = collect_histories(task.simulator, settings.histories, seed)
    particles = settings.beliefs.particles if isinstance(task, SampledTask) else 0
    posteriors = task.posteriors(histories, particles, stream(seed, "particles", "train"))
    profiles = task.profiles(posteriors, section, stream(seed, "responses", "train"))
    pairs = training_pairs(profiles, settings.pairs.groups, stream(seed, "pairs", "train"))
    supervision = Supervision.of(task, histories, posteriors, profiles, pairs)
    return TrainingData(Experience.of(task, replay), supervision, posteriors)
