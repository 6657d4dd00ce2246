"""The data stages in memory, for estimates, benchmarks and tests. The workflow stores each one."""

from typing import NamedTuple

from qpwm.beliefs.exact import exact_posteriors
from qpwm.objectives.objective import Supervision
from qpwm.responses.exact import state_responses
from qpwm.responses.pairing import training_pairs
from qpwm.responses.profiles import Profiles
from qpwm.settings import Settings
from qpwm.simulation.collection import collect_histories, collect_replay
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.training.batches import Experience


class TrainingData(NamedTuple):
    experience: Experience
    supervision: Supervision
    posteriors: Categoricals


def training_data(task: Task, settings: Settings) -> TrainingData:
    """With exact responses, which train at the same cost as sampled ones."""
    seed = settings.data_seed
    replay = collect_replay(task, settings.replay, seed, "train")
    histories, _ = collect_histories(task.tables, settings.histories, seed)
    posteriors = exact_posteriors(task.tables, histories)
    responses = posteriors.expect(state_responses(task.tables, task.tests))
    profiles = Profiles(responses, task.tests.weights, settings.responses.smoothing)
    pairs = training_pairs(profiles, settings.pairs.groups, stream(seed, "pairs", "train"))
    supervision = Supervision.of(task, histories, posteriors, profiles.probabilities(), pairs)
    return TrainingData(Experience.of(task.tables, replay), supervision, posteriors)
