"""The random policy's values stand in for Q*, as for any black box."""

from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numpy as np

from qpwm.errors import Inapplicable
from qpwm.streams import stream
from qpwm.tasks.collection import random_histories
from qpwm.tasks.episodes import PackedHistories, play, random_play
from qpwm.tasks.sampled.beliefs import PathPosteriors, path_posteriors
from qpwm.tasks.sampled.programs import (
    forks_of,
    held_actions,
    random_programs,
    returns_of,
    rewards_of,
)
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.sampled.tests import Contests, check_reached
from qpwm.tasks.settings import OracleSettings, ResponseSettings
from qpwm.tasks.simulator import frame_name, unscaled
from qpwm.tasks.task import FilterCheck, Progress, Split, Task, Write
from qpwm.tasks.values import ActionValues, Valued, sampled_values, told_history

_VALUED, _VALUE_ROLLOUTS = 40, 32  # histories searched for misses, and the rollouts of each
_AT_ONCE = 20  # histories, between two calls of `write`


@dataclass(frozen=True)
class SampledTask(Task):
    simulator: Sampled
    tests: Contests

    custom = True

    @property
    def sees_rewards(self) -> bool:
        return True

    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> PathPosteriors:
        if not particles:
            raise Inapplicable("This task has no exact filter. Give a number of --particles.")
        return path_posteriors(
            self.simulator, histories, particles, key, progress(range(len(histories)))
        )

    def check_filter(self, histories: PackedHistories, posteriors: PathPosteriors) -> FilterCheck:
        """Its count of beliefs that are too sure is of those that this process worked out last."""
        lost = int((posteriors.lost_at >= 0).sum())
        return FilterCheck(lost, too_sure=self.simulator.session.too_sure)

    def check_reward(self, reward: float, key: int) -> None:
        luck = self.simulator.luck_of(key, 0)
        check_reached(self.simulator, self.tests, reward, *luck, "the policy")

    def running(
        self, logs: PackedHistories, posteriors: PathPosteriors
    ) -> tuple[PackedHistories, PathPosteriors]:
        lost_at = np.where(posteriors.ended, -1, posteriors.lost_at)
        cut = logs.prefixes(np.arange(len(logs)), logs.lengths - posteriors.ended)
        return cut, replace(posteriors, lost_at=lost_at)

    def unexplained(self, posteriors: PathPosteriors) -> list[tuple[int, int, bool]]:
        lost = enumerate(posteriors.lost_at.tolist())
        return [(row, step, not self.simulator.bandwidth) for row, step in lost if step >= 0]

    def build_responses(
        self,
        posteriors: PathPosteriors,
        settings: ResponseSettings,
        key: int,
        write: Write,
        threads: int = 1,
    ) -> int:
        """It counts no steps, since most are shared."""
        for first in range(0, len(posteriors), _AT_ONCE):
            rows = range(first, min(first + _AT_ONCE, len(posteriors)))
            states = (posteriors.states(self.simulator.session.env, h) for h in rows)
            found = [
                self.tests.responses(self.simulator, one, settings.rollouts, key) for one in states
            ]
            write(slice(rows.start, rows.stop), np.array(found))
        self.simulator.session.check_again()
        return 0

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        posteriors = self.posteriors(histories, 2 * _VALUE_ROLLOUTS, stream(key, "particles"))
        return self._values(posteriors, key)[0]

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        task = self.simulator
        drawn = random_histories(task, min(histories, _VALUED), stream(key, "histories"))[0]
        posteriors = self.posteriors(drawn, particles, stream(key, "particles"))
        profiles = self.profiles(posteriors, responses, stream(key, "responses"))
        vectors = task.action_bounds.size > 0
        names = (
            list(map(frame_name, unscaled(held_actions(task), task.action_bounds)))
            if vectors
            else task.action_names
        )
        told = partial(told_history, drawn, None if vectors else names)
        values, error = self._values(posteriors, key)
        return Valued(profiles, values, "random-policy", told, names, error)

    @property
    def steps_per_rollout(self) -> int:
        return self.tests.programs.shape[1]

    def step_seconds(self) -> float:
        began = perf_counter()
        played = play(self.simulator, random_play(self.simulator, 0), 20, 0)
        return (perf_counter() - began) / len(played.rewards) / 4  # a rollout copies no state

    def _values(self, posteriors: PathPosteriors, key: int) -> tuple[ActionValues, np.ndarray]:
        """Estimate each first action's value, when the same random sequences follow them all."""
        task, steps = self.simulator, min(self.simulator.horizon, self.steps_per_rollout)
        count = max(2, _VALUE_ROLLOUTS // len(held_actions(task)))
        programs, returns = random_programs(task, count, steps, stream(key, "values")), []
        for h in range(len(posteriors)):
            forks = forks_of(posteriors.states(task.session.env, h), 0, count, steps, key)
            rewards = [rewards_of(task, *pair) for pair in zip(programs, forks, strict=True)]
            returns.append(returns_of(np.array(rewards)).T)
        return sampled_values(np.array(returns))


@dataclass(frozen=True)
class SampledSplit(Split):
    """Its only reference policy is the random one."""

    simulator: Sampled
    prior: Sampled
