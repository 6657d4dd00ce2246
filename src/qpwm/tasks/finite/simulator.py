"""A finite POMDP as sparse tables."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from qpwm.streams import uniform
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.simulator import NO_BOUNDS

_TRANSITION, _EMISSION = 0, 1


@dataclass(frozen=True)
class Tabular:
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

    action_bounds: ClassVar[np.ndarray] = NO_BOUNDS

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

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        return self.start.draw(np.zeros_like(episodes), uniform(key, episodes, 0, _TRANSITION))

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        return self.emission.draw(states, uniform(key, episodes, time, _EMISSION))

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, draws = (
            states * self.n_actions + actions,
            uniform(key, episodes, time + 1, _TRANSITION),
        )
        return self.transition.draw(rows, draws), self.reward[states, actions]

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        return None

    def ended(self, states: np.ndarray) -> np.ndarray:
        return self.terminal[states]

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        return self.success[last_states]

    def was_cued(self, first_states: np.ndarray) -> np.ndarray:
        return self.cued[first_states]

    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        return self.hidden[states]

    def expert_policy(
        self, experts: np.ndarray, which: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Experts are policies [experts, S, A]."""
        return experts[which, states]


@dataclass(frozen=True)
class CustomTabular(Tabular):
    """Of a custom task, whose beliefs may be too many to list and whose rewards have any size."""

    has_success: bool
    discount: float  # of its oracle
    action_names: list[str]
    observation_names: list[str]
    # [S, A] if the task has masks. An illegal action has the entries of the next legal one.
    masks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), bool))

    @property
    def reward_unit(self) -> float:
        return float(np.abs(self.reward).max()) or 1.0

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        return self.masks[states] if self.masks.size else None

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        return super().succeeded(last_states) if self.has_success else None
