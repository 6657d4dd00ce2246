"""A finite POMDP as sparse tables."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from qpwm.streams import uniform
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.simulator import NO_BOUNDS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TRANSITION, _EMISSION = 0, 1  # the last coordinate of each kind of random draw


def as_matrix(rows: Categoricals, n_columns: int) -> "csr_array":
    """Convert distributions to a sparse matrix [rows, n_columns] of their probabilities."""
    from scipy.sparse import csr_array  # training needs no scipy

    row, entry = np.nonzero(rows.probabilities)
    entries = rows.probabilities[row, entry], (row, rows.values[row, entry])
    return csr_array(entries, shape=(len(rows), n_columns))


@dataclass(frozen=True)
class Tabular:
    """The `Simulator` of a finite task, in which states and observations are row numbers.

    Terminal states loop to themselves with no reward.
    """

    start: Categoricals  # one row -> state
    transition: Categoricals  # row state * A + action -> state
    emission: Categoricals  # row state -> index into `observations`
    reward: np.ndarray  # [S, A]
    terminal: np.ndarray  # [S]
    success: np.ndarray  # [S]
    cued: np.ndarray  # [S] whether an episode that starts here is shown the cue
    hidden: np.ndarray  # [S, factors] the factors of which `shift` holds values out
    observations: np.ndarray  # [O, ...], each distinct observation once
    horizon: int

    action_bounds: ClassVar[np.ndarray] = NO_BOUNDS

    @property
    def reward_unit(self) -> float:
        """The unit in which models learn rewards. A built-in task's rewards need no scaling."""
        return 1.0

    @property
    def n_states(self) -> int:
        return self.reward.shape[0]

    @property
    def n_actions(self) -> int:
        return self.reward.shape[1]

    def after_step(self, function: np.ndarray) -> np.ndarray:
        """Average a function [S, ...] over the state that follows each action: [S, A, ...]."""
        return self.transition.expect(function).reshape(*self.reward.shape, *function.shape[1:])

    def transition_matrix(self) -> "csr_array":
        """Give P(next state | state, action) as [S * A, S]."""
        return as_matrix(self.transition, self.n_states)

    def transitions_by_action(self) -> list["csr_array"]:
        """Give P(next state | state) as [S, S], for each action."""
        matrix = self.transition_matrix()
        return [matrix[action :: self.n_actions] for action in range(self.n_actions)]

    def emission_matrix(self) -> "csr_array":
        """Give P(observation | state) as [S, O]."""
        return as_matrix(self.emission, len(self.observations))

    def observation_numbers(self) -> dict[bytes, int]:
        """Map each observation's bytes to its row, to look up what other tables showed."""
        return {frame.tobytes(): row for row, frame in enumerate(self.observations)}

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        """Draw each episode's start state."""
        return self.start.draw(np.zeros_like(episodes), uniform(key, episodes, 0, _TRANSITION))

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        """Draw what each state shows, as a row number of `observations`."""
        return self.emission.draw(states, uniform(key, episodes, time, _EMISSION))

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take one action in each state, and give the next states and the rewards."""
        rows = states * self.n_actions + actions
        draws = uniform(key, episodes, time + 1, _TRANSITION)
        return self.transition.draw(rows, draws), self.reward[states, actions]

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        """Give None for the mask of legal actions, since a built-in task allows them all."""
        return None

    def ended(self, states: np.ndarray) -> np.ndarray:
        """Flag the states that end an episode."""
        return self.terminal[states]

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        """Flag the episodes that were won, from their last states."""
        return self.success[last_states]

    def was_cued(self, first_states: np.ndarray) -> np.ndarray:
        """Flag the episodes that are shown the cue, from their first states."""
        return self.cued[first_states]

    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        """Give these states' hidden factors [n, factors], of which `shift` holds values out."""
        return self.hidden[states]

    def expert_policy(
        self, experts: np.ndarray, which: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Give the action chances [n, A] of expert `which[i]` in `states[i]`.

        `experts` is a table of policies [experts, S, A].
        """
        return experts[which, states]


@dataclass(frozen=True)
class CustomTabular(Tabular):
    """The tables of a user's finite task, which add names, a discount and action masks.

    Its beliefs may be too many to list, and its rewards may have any size.
    """

    has_success: bool
    discount: float  # of its oracle
    action_names: list[str]
    observation_names: list[str]
    # [S, A] if the task has masks. An illegal action has the entries of the next legal one.
    masks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), bool))

    @property
    def reward_unit(self) -> float:
        """The unit in which models learn rewards: the largest absolute reward."""
        return float(np.abs(self.reward).max()) or 1.0

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        """Flag the actions [n, A] that these states allow, or give None if there are no masks."""
        return self.masks[states] if self.masks.size else None

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        """Flag the episodes that were won, or give None if the task defines no success."""
        return super().succeeded(last_states) if self.has_success else None
