"""Ordinary tests of a task that is not finite: take fixed actions, and report what is observed.

A test's outcome is one number. It is a fixed random projection of the standardised observations,
and of whether the episode has ended, put into [0, 1] by the normal distribution function.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from math import ceil
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from qpwm.streams import normal, stream
from qpwm.tasks.responses.profiles import RETURN_LEVELS
from qpwm.tasks.sampled.programs import Fork, forks_of, held_actions, observations_of, played_once
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.walks import Walks

if TYPE_CHECKING:
    from qpwm.tasks.gym.environment import Step

# So the default of 64 rollouts forks each of a belief's 16 particles once.
_ROLLOUTS_PER_FORK = 4


@dataclass(frozen=True)
class Projections(Walks):
    """Ordinary tests whose outcome is a projection. An action is a row of `held_actions`."""

    see_rewards: ClassVar[bool] = False

    def layout(self, rollouts: int) -> tuple[tuple[int, int], type]:
        """Give the shape and type of one history's responses."""
        return (len(self.weights), ceil(rollouts / _ROLLOUTS_PER_FORK)), np.uint16

    @property
    def steps_per_rollout(self) -> int:
        """The most steps that one history takes for each of `responses.rollouts`."""
        return ceil(self.lengths[np.unique(self._played_as)].sum() / _ROLLOUTS_PER_FORK)

    def responses(
        self, simulator: Sampled, states: "list[Step]", rollouts: int, key: int
    ) -> np.ndarray:
        """Give each test's sorted outcomes [T, forks] after a belief of equally likely states."""
        from scipy.special import ndtr  # training needs no scipy

        (_, count), dtype = self.layout(rollouts)
        # All that the outcomes depend on, beside the fork.
        name = hash((self.actions.tobytes(), simulator.mean.tobytes(), simulator.spread.tobytes()))
        projected = [
            played_once(simulator, name, fork, partial(self._projected, simulator, fork))
            for fork in forks_of(states, 0, count, self.actions.size, key)
        ]
        return np.rint(np.sort(ndtr(np.transpose(projected))) * RETURN_LEVELS).astype(dtype)

    @cached_property
    def _played_as(self) -> np.ndarray:
        """The test [T] whose rollout each test reads: the longest one that begins as it does."""
        longest: dict[tuple[int, ...], int] = {}
        moves = np.column_stack([self.probe_numbers, self.actions]).tolist()
        for test in np.argsort(-self.lengths, kind="stable").tolist():
            for length in range(1, self.lengths[test] + 1):
                longest.setdefault(tuple(moves[test][: 1 + length]), test)
        return np.array(
            [longest[tuple(row[: 1 + n])] for row, n in zip(moves, self.lengths, strict=True)]
        )

    def _projected(self, simulator: Sampled, fork: Fork) -> tuple[np.ndarray, bool]:
        """Play all tests from one state. Give their projections [T], and whether chance had a part.

        Each test takes a different stretch of the fork's draws, so their errors are independent.
        """
        actions, draws = held_actions(simulator), np.reshape(fork.draws, self.actions.shape)
        directions = _directions(tuple(self.lengths.tolist()), len(simulator.mean) + 1)
        shown, any_drew = np.zeros(directions.shape), False
        for test in np.unique(self._played_as).tolist():
            seen, ended, drew = observations_of(
                simulator,
                fork.start,
                self.probe_numbers[test],
                actions[self.actions[test, : self.lengths[test]]].tolist(),
                draws[test].tolist(),
            )
            last = len(seen) - 1  # which an episode that has ended goes on showing
            shown[test, :last, :-1], shown[test, last:, :-1] = seen[:last], seen[last]
            shown[test, last:, -1] = ended
            any_drew |= drew
        return np.einsum("tlx,tlx->t", shown[self._played_as], directions), any_drew


@lru_cache(maxsize=1)
def _directions(lengths: tuple[int, ...], size: int) -> np.ndarray:
    """Give a random unit direction [T, L, size] for tests of these lengths, 0 after their ends."""
    longest = max(lengths)
    directions = normal(stream(0, "projections"), *np.ogrid[: len(lengths), :longest, :size])
    directions[np.arange(longest) >= np.c_[list(lengths)]] = 0
    return directions / np.linalg.norm(directions, axis=(1, 2), keepdims=True)
