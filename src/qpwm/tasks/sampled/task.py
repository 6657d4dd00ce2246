"""A user's task that is not finite. Its beliefs, responses and action values are all sampled."""

from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import cast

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
from qpwm.tasks.sampled.projections import Projections
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.sampled.tests import Contests, check_reached
from qpwm.tasks.settings import OracleSettings, ResponseSettings
from qpwm.tasks.simulator import frame_name, unscaled
from qpwm.tasks.task import FilterCheck, Progress, Split, Task, Write
from qpwm.tasks.values import ActionValues, Valued, sampled_values, told_history

_VALUED, _VALUE_ROLLOUTS = 40, 32  # histories searched for misses, and the rollouts of each
_AT_ONCE = 20  # histories, between two calls of `write`

SampledTests = Contests | Projections  # control tests, or ordinary ones


@dataclass(frozen=True)
class SampledTask(Task):
    """A task that can only be stepped. The random policy's values stand in for its Q*."""

    simulator: Sampled
    tests: SampledTests

    custom = True

    @property
    def sees_rewards(self) -> bool:
        """Whether its tests are control tests, and not ordinary ones."""
        return self.tests.see_rewards

    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> PathPosteriors:
        """Estimate each history's belief with the particle filter. There is no exact one."""
        if not particles:
            raise Inapplicable("This task has no exact filter. Give a number of --particles.")
        return path_posteriors(
            self.simulator, histories, particles, key, progress(range(len(histories)))
        )

    def check_filter(self, histories: PackedHistories, posteriors: PathPosteriors) -> FilterCheck:
        """Count the histories that the filter lost, and those whose beliefs are too sure.

        The second count is of the beliefs that this process worked out last.
        """
        lost = int((posteriors.lost_at >= 0).sum())
        return FilterCheck(lost, too_sure=self.simulator.session.too_sure)

    def check_reward(self, reward: float, key: int) -> None:
        """Refuse control tests that never come to a reward which the user's policy earned."""
        if self.sees_rewards:
            luck = self.simulator.luck_of(key, 0)
            check_reached(self.simulator, cast(Contests, self.tests), reward, *luck, "the policy")

    def running(
        self, logs: PackedHistories, posteriors: PathPosteriors
    ) -> tuple[PackedHistories, PathPosteriors]:
        """Cut off each log's last step if it ended the episode, and no longer count it as lost."""
        lost_at = np.where(posteriors.ended, -1, posteriors.lost_at)
        cut = logs.prefixes(np.arange(len(logs)), logs.lengths - posteriors.ended)
        return cut, replace(posteriors, lost_at=lost_at)

    def unexplained(self, posteriors: PathPosteriors) -> list[tuple[int, int, bool]]:
        """List each lost history's row, the step that lost it, and if matches had to be exact."""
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
        """Play the tests from each belief's particles, and hand `write` the responses in chunks.

        It returns 0 for the steps taken, since histories share most of them.
        """
        simulator = self.simulator
        for first in range(0, len(posteriors), _AT_ONCE):
            rows = range(first, min(first + _AT_ONCE, len(posteriors)))
            beliefs = (posteriors.states(simulator.session.env, row) for row in rows)
            responses = [
                self.tests.responses(simulator, states, settings.rollouts, key)
                for states in beliefs
            ]
            write(slice(rows.start, rows.stop), np.array(responses))
        simulator.session.check_again()
        return 0

    def profile_layout(self, settings: ResponseSettings) -> tuple[tuple[int, int], type]:
        """Give the shape and type of one history's responses, which its kind of tests decides."""
        return self.tests.layout(settings.rollouts)

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        """Estimate the value of each first action after each history, if random play follows."""
        posteriors = self.posteriors(histories, 2 * _VALUE_ROLLOUTS, stream(key, "particles"))
        return self._random_play_values(posteriors, key)[0]

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        """Give the responses and action values of a few random histories, to check the tests on."""
        simulator = self.simulator
        drawn = random_histories(simulator, min(histories, _VALUED), stream(key, "histories"))[0]
        posteriors = self.posteriors(drawn, particles, stream(key, "particles"))
        profiles = self.profiles(posteriors, responses, stream(key, "responses"))
        if simulator.action_bounds.size:
            vectors = unscaled(held_actions(simulator), simulator.action_bounds)
            names, told = list(map(frame_name, vectors)), partial(told_history, drawn, None)
        else:
            names = simulator.action_names
            told = partial(told_history, drawn, names)
        values, error = self._random_play_values(posteriors, key)
        return Valued(profiles, values, "random-policy", told, names, error)

    @property
    def steps_per_rollout(self) -> int:
        """The most simulator steps that one history takes for each of `responses.rollouts`."""
        return self.tests.steps_per_rollout

    def step_seconds(self) -> float:
        """Time some random play, and estimate from it the seconds that a rollout's step takes."""
        began = perf_counter()
        played = play(self.simulator, random_play(self.simulator, 0), 20, 0)
        return (perf_counter() - began) / len(played.rewards) / 4  # a rollout copies no state

    def _random_play_values(
        self, posteriors: PathPosteriors, key: int
    ) -> tuple[ActionValues, np.ndarray]:
        """Estimate each first action's value and its error. The same random actions follow each."""
        simulator, env = self.simulator, self.simulator.session.env
        steps = min(simulator.horizon, env.reach or simulator.horizon)
        count = max(2, _VALUE_ROLLOUTS // len(held_actions(simulator)))
        programs, returns = random_programs(simulator, count, steps, stream(key, "values")), []
        for row in range(len(posteriors)):
            forks = forks_of(posteriors.states(env, row), 0, count, steps, key)
            rewards = [rewards_of(simulator, *pair) for pair in zip(programs, forks, strict=True)]
            returns.append(returns_of(np.array(rewards)).T)
        return sampled_values(np.array(returns))


@dataclass(frozen=True)
class SampledSplit(Split):
    """An evaluation split of a `SampledTask`. Its only reference policy is the random one."""

    simulator: Sampled
    prior: Sampled
