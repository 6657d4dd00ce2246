"""What playing episodes needs of a task. Every kind provides it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol
from zlib import crc32

import numpy as np

NO_BOUNDS = np.zeros((2, 0))  # of a task whose actions are choices
DEFAULT_HORIZON = 50  # of a task whose episodes have no length of their own

# Shows the progress of a named stage, as its items are taken.
Stages = Callable[[str, Sequence[Any]], Iterable[Any]]


def quietly(name: str, items: Sequence[Any]) -> Iterable[Any]:
    return items


class Simulator(Protocol):
    """Steps many episodes at once. Randomness is a function of (key, episode, time) alone."""

    @property
    def horizon(self) -> int: ...
    @property
    def n_actions(self) -> int:
        """The number of choices, or of an action vector's entries."""

    @property
    def action_bounds(self) -> np.ndarray:
        """[2, D] in the environment's units, if an action is a vector in [-1, 1]^D."""

    @property
    def reward_unit(self) -> float:
        """Models learn rewards in this unit, so that one loss weight suits every task."""

    @property
    def observations(self) -> np.ndarray:
        """The bank of distinct observations; it has no rows if they are continuous."""

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray: ...
    def observe(
        self, states: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> np.ndarray: ...
    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next states and the rewards."""

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        """Flag the choices [n, A] that the task's masks allow. It is None if there are no masks."""

    def ended(self, states: np.ndarray) -> np.ndarray: ...
    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        """None if the task defines no success."""

    def was_cued(self, first_states: np.ndarray) -> np.ndarray: ...
    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        """[n, factors]: the factors of which `shift` holds values out."""

    def expert_policy(
        self, experts: np.ndarray, which: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """[n, A]: how expert `which[i]` acts in `states[i]`."""


def next_legal(legal: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Replace each illegal action [n] by the next one that its flags [n, A] allow, going round."""
    in_turn = (actions[:, None] + np.arange(legal.shape[1])) % legal.shape[1]
    return (actions + np.take_along_axis(legal, in_turn, 1).argmax(1)) % legal.shape[1]


def frame_name(frame: np.ndarray) -> str:
    """A few numbers as they are, and many by a checksum."""
    if frame.size > 8:
        return f"frame-{crc32(frame.tobytes()) % 16**4:04x}"
    return f"({' '.join(f'{x:.3g}' for x in frame.ravel())})"


def look(bank: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """What was seen: an emission is a row number of the bank, or else the observation itself."""
    return bank[observations] if len(bank) else observations


def unscaled(actions: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Vectors in [-1, 1], in the environment's own units."""
    return bounds[0] + (actions + 1) / 2 * (bounds[1] - bounds[0])
