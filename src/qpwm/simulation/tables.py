"""A finite POMDP as sparse tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qpwm.simulation.streams import uniform

_TRANSITION, _EMISSION = 0, 1


def choose(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """One column of each row of [n, W], by inverting its cumulative distribution."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= uniforms[:, None] * cumulative[:, -1:]).sum(axis=1)


@dataclass(frozen=True)
class Categoricals:
    """One sparse distribution per row. Short rows end in entries of probability zero."""

    values: np.ndarray  # [rows, W]
    probabilities: np.ndarray  # [rows, W]

    @classmethod
    def of(cls, rows: Sequence[Mapping[int, float]]) -> "Categoricals":
        shape = len(rows), max(map(len, rows))
        values, probabilities = np.zeros(shape, np.int32), np.zeros(shape)
        for i, row in enumerate(rows):
            values[i, : len(row)] = list(row)
            probabilities[i, : len(row)] = list(row.values())
        return cls(values, probabilities)

    def __len__(self) -> int:
        return len(self.values)

    def row(self, index: int) -> dict[int, float]:
        entries = zip(self.values[index].tolist(), self.probabilities[index].tolist(), strict=True)
        return {value: probability for value, probability in entries if probability > 0}

    def draw(self, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.values[rows, choose(self.probabilities[rows], uniforms)]

    def cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """Values and their cumulative probabilities, which end at exactly 1."""
        cumulative = self.probabilities.cumsum(axis=1)
        return self.values, cumulative / cumulative[:, -1:]

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))

    def expect(self, function: np.ndarray) -> np.ndarray:
        """Each row's mean of `function[value]`: [values, ...] -> [rows, ...]."""
        return np.einsum("rw,rw...->r...", self.probabilities, function[self.values])


@dataclass(frozen=True)
class Tables:
    """Terminal states loop to themselves with no reward."""

    start: Categoricals  # one row -> state
    transition: Categoricals  # row state * A + action -> state
    emission: Categoricals  # row state -> index into `observations`
    reward: np.ndarray  # [S, A]
    terminal: np.ndarray  # [S]
    success: np.ndarray  # [S]
    cued: np.ndarray  # [S] whether an episode that starts here is shown the cue
    hidden: np.ndarray  # [S, factors]
    observations: np.ndarray  # [O, ...], each distinct observation once
    horizon: int

    @property
    def reward_unit(self) -> float:
        return 1.0

    @property
    def n_states(self) -> int:
        return self.reward.shape[0]

    @property
    def n_actions(self) -> int:
        return self.reward.shape[1]

    def after_step(self, function: np.ndarray) -> np.ndarray:
        """The mean of a function of the next state: [S, ...] -> [S, A, ...]."""
        return self.transition.expect(function).reshape(*self.reward.shape, *function.shape[1:])

    def begin(self, key: int, episodes: np.ndarray) -> np.ndarray:
        return self.start.draw(np.zeros_like(episodes), uniform(key, episodes, 0, _TRANSITION))

    def emit(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        return self.emission.draw(states, uniform(key, episodes, time, _EMISSION))

    def advance(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, draws = (
            states * self.n_actions + actions,
            uniform(key, episodes, time + 1, _TRANSITION),
        )
        return self.transition.draw(rows, draws), self.reward[states, actions]

    def ended(self, states: np.ndarray) -> np.ndarray:
        return self.terminal[states]

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        return self.success[last_states]

    def was_cued(self, first_states: np.ndarray) -> np.ndarray:
        return self.cued[first_states]

    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        return self.hidden[states]

    def advice(self, experts: np.ndarray, which: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Experts are policies [experts, S, A]."""
        return experts[which, states]


@dataclass(frozen=True)
class OwnTables(Tables):
    """Of a user's task, whose beliefs may be too many to list and whose rewards have any size."""

    has_success: bool
    discount: float  # of its oracle
    action_names: list[str]
    observation_names: list[str]

    @property
    def reward_unit(self) -> float:
        return float(np.abs(self.reward).max()) or 1.0

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        return super().succeeded(last_states) if self.has_success else None
