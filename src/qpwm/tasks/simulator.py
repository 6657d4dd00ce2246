"""The `Simulator` interface, with which every kind of task plays episodes, and its helpers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol
from zlib import crc32

import numpy as np

NO_BOUNDS = np.zeros((2, 0))  # of a task whose actions are choices
DEFAULT_HORIZON = 50  # of a task whose episodes have no natural length

# Shows the progress of a named stage, as its items are taken.
Stages = Callable[[str, Sequence[Any]], Iterable[Any]]


def quietly(name: str, items: Sequence[Any]) -> Iterable[Any]:
    """Go through a stage's items and show no progress. This is the default `Stages`."""
    return items


class Simulator(Protocol):
    """Steps many episodes at once. Randomness is a function of (key, episode, time) alone."""

    @property
    def horizon(self) -> int:
        """The number of steps after which an episode is cut off."""

    @property
    def n_actions(self) -> int:
        """The number of choices, or of an action vector's entries."""

    @property
    def action_bounds(self) -> np.ndarray:
        """The bounds [2, D] of an action vector in the environment's units. Choices have D = 0.

        The simulator itself takes vectors in [-1, 1].
        """

    @property
    def reward_unit(self) -> float:
        """The unit in which models learn rewards, so that one loss weight suits every task."""

    @property
    def observations(self) -> np.ndarray:
        """The bank of distinct observations; it has no rows if they are continuous."""

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        """Give the first state of each of these episodes."""

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        """Give what each state shows: a row number of the bank, or else the observation itself."""

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take an action in each state, and give the next states and the rewards."""

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        """Flag the choices [n, A] that the task's masks allow. It is None if there are no masks."""

    def ended(self, states: np.ndarray) -> np.ndarray:
        """Flag the states in which the episode is over."""

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        """Flag the episodes that ended in success, or give None if the task defines none."""

    def was_cued(self, first_states: np.ndarray) -> np.ndarray:
        """Flag the episodes that show their cue, from their first states."""

    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        """Give each state's hidden factors [n, factors], of which `shift` holds values out."""

    def expert_policy(
        self, experts: np.ndarray, which: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Give the action chances [n, A] of expert `which[i]` in `states[i]`."""


def next_legal(legal: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Replace each illegal action [n] by the next one that its flags [n, A] allow, going round."""
    in_turn = (actions[:, None] + np.arange(legal.shape[1])) % legal.shape[1]
    return (actions + np.take_along_axis(legal, in_turn, 1).argmax(1)) % legal.shape[1]


def frame_name(frame: np.ndarray) -> str:
    """Name an observation for a report: by its numbers if they are few, or by a checksum."""
    if frame.size > 8:
        return f"frame-{crc32(frame.tobytes()) % 16**4:04x}"
    return f"({' '.join(f'{x:.3g}' for x in frame.ravel())})"


def look(bank: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """Turn what `observe` gave into observations, by looking it up in the bank if there is one."""
    return bank[observations] if len(bank) else observations


def scaled(actions: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Turn action vectors in the environment's units into [-1, 1]. It clips, as Gymnasium does."""
    low, high = bounds
    return np.float32(2 * (actions - low) / np.where(high > low, high - low, 1) - 1).clip(-1, 1)


def unscaled(actions: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Turn action vectors in [-1, 1] into the environment's units."""
    return bounds[0] + (actions + 1) / 2 * (bounds[1] - bounds[0])
