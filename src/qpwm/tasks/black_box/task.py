"""Tasks that can only be stepped. The random policy's values stand in for their Q*."""

from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np

from qpwm.errors import Inapplicable
from qpwm.streams import stream
from qpwm.tasks.black_box.beliefs import KEPT, ParticlePosteriors, kernel_posteriors
from qpwm.tasks.black_box.responses import build_projections
from qpwm.tasks.black_box.simulator import BlackBox
from qpwm.tasks.collection import random_histories
from qpwm.tasks.episodes import PackedHistories, random_policy
from qpwm.tasks.settings import OracleSettings, ResponseSettings
from qpwm.tasks.task import FilterCheck, Progress, Split, Task, Write
from qpwm.tasks.values import DISCOUNT, ActionValues, Valued, sampled_values, told_history
from qpwm.tasks.walks import Walks

_VALUED = 200  # histories searched for misses, at most
_TIMED = 100  # histories, each stepped ten times


@dataclass(frozen=True)
class BlackBoxTask(Task):
    simulator: BlackBox
    tests: Walks

    custom = True

    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> ParticlePosteriors:
        if not particles:
            raise Inapplicable("This task has no exact filter. Give a number of --particles.")
        rows = progress(range(len(histories)))
        return kernel_posteriors(self.simulator, histories, particles, key, rows)

    def check_filter(
        self, histories: PackedHistories, posteriors: ParticlePosteriors
    ) -> FilterCheck:
        return FilterCheck(int(posteriors.collapsed.sum()))

    def build_responses(
        self,
        posteriors: ParticlePosteriors,
        settings: ResponseSettings,
        key: int,
        write: Write,
        threads: int = 1,
    ) -> int:
        rollouts = settings.rollouts
        return build_projections(self.simulator, self.tests, posteriors, rollouts, key, write)

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        return self._values(self.posteriors(histories, KEPT, stream(key, "particles")), key)[0]

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        box = self.simulator
        drawn = random_histories(box, min(histories, _VALUED), stream(key, "histories"))[0]
        posteriors = self.posteriors(drawn, particles, stream(key, "particles"))
        history = partial(told_history, drawn, box.action_names)
        profiles = self.profiles(posteriors, responses, stream(key, "responses"))
        values, error = self._values(posteriors, key)
        return Valued(profiles, values, "random-policy", history, box.action_names, error)

    def step_seconds(self) -> float:
        states = random_histories(self.simulator, _TIMED, 0)[1]
        rows, began = np.arange(10 * _TIMED), perf_counter()
        self.simulator.step(states[rows % _TIMED], rows % self.simulator.n_actions, 0, rows, 0)
        return (perf_counter() - began) / len(rows)

    def _values(self, posteriors: ParticlePosteriors, key: int) -> tuple[ActionValues, np.ndarray]:
        key = stream(key, "values")
        returns = [_random_returns(self.simulator, one, key) for one in posteriors.particles]
        return sampled_values(np.array(returns))


@dataclass(frozen=True)
class BlackBoxSplit(Split):
    """Its only reference policy is the random one."""

    simulator: BlackBox
    prior: BlackBox


def _random_returns(box: BlackBox, particles: np.ndarray, key: int) -> np.ndarray:
    """Give each first action's return from each particle. The actions share their luck."""
    first, particle = np.divmod(np.arange(box.n_actions * len(particles)), len(particles))
    states, returns = particles[particle], np.zeros(len(first))
    policy = random_policy(box.n_actions, stream(key, "actions"))
    for time in range(box.horizon):
        on = np.flatnonzero(~box.ended(states))
        actions = policy(time, particle[on], states, states) if time else first[on]
        states[on], rewards = box.step(states[on], actions, key, particle[on], time)
        returns[on] += DISCOUNT**time * rewards
    return returns.reshape(box.n_actions, -1)
