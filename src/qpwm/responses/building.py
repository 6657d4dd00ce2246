"""One entry to the response build, for any kind of task."""

from collections.abc import Callable

import numpy as np

from qpwm.beliefs.live import ParticlePosteriors
from qpwm.beliefs.parameters import ParameterPosteriors
from qpwm.responses.exact import build_exact_responses
from qpwm.responses.profiles import Profiles, profile_layout
from qpwm.responses.returns import build_returns
from qpwm.responses.rollouts import build_responses, draws_for
from qpwm.responses.sequences import build_projections
from qpwm.settings import ResponseSettings
from qpwm.simulation.live import Live
from qpwm.simulation.sequences import CodedWalks, Walks
from qpwm.simulation.systems import ReturnTests, System
from qpwm.simulation.tables import Categoricals, Tables
from qpwm.simulation.task import Task, TestFamily


def profiles_of(
    task: Task, posteriors: Categoricals, settings: ResponseSettings, key: int
) -> Profiles:
    """The whole build, in memory."""
    shape, dtype = profile_layout(task, settings)
    responses: np.ndarray = np.empty((len(posteriors), *shape), dtype)
    build_profiles(task, posteriors, settings, key, responses.__setitem__)
    return Profiles(responses, task.tests.weights, settings.smoothing)


def build_profiles(
    task: Task,
    posteriors: Categoricals,
    settings: ResponseSettings,
    key: int,
    write: Callable[[slice, np.ndarray], None],
    threads: int = 1,
) -> int:
    """Hand `write` the responses, chunk by chunk; return the simulator steps taken."""
    simulator, tests = task.simulator, task.tests
    if isinstance(tests, ReturnTests):  # these have no exact form
        assert isinstance(simulator, System) and isinstance(posteriors, ParameterPosteriors)
        return build_returns(simulator, tests, posteriors, settings.rollouts, key, write, threads)
    if isinstance(simulator, Live):
        assert isinstance(tests, Walks) and isinstance(posteriors, ParticlePosteriors)
        return build_projections(simulator, tests, posteriors, settings.rollouts, key, write)
    assert isinstance(simulator, Tables) and isinstance(tests, TestFamily | CodedWalks)
    if settings.exact or isinstance(tests, CodedWalks):
        build_exact_responses(simulator, tests, posteriors, write)
        return 0
    draws = draws_for(tests, settings.rollouts, key)
    return build_responses(simulator, tests, posteriors, draws, write, threads)
