"""A user's environment that is not finite, stepped in plain Python."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import ClassVar, Protocol

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.simulator import NO_BOUNDS, Stepped


class Stepper(Protocol):
    """A row is (the state's numbers, the observation, ended, success). A draw seeds one call."""

    def started(self, draws: np.ndarray) -> np.ndarray: ...
    def probed(self, rows: np.ndarray, probes: np.ndarray) -> np.ndarray: ...
    def stepped(
        self, rows: np.ndarray, actions: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next rows and the rewards."""


@dataclass(frozen=True)
class BlackBox(Stepped):
    """The `Simulator`. Its arrays were measured on random play."""

    source: str
    arguments: str  # JSON
    horizon: int
    action_names: list[str]
    has_success: bool
    reward_unit: float
    bandwidth: float  # of the particle filter's kernel, in standard deviations of an observation
    mean: np.ndarray  # [D + X] of a row's state and observation
    spread: np.ndarray  # [D + X]
    prototypes: np.ndarray  # [V, D] standardised states, whose cells BD-S predicts

    action_bounds: ClassVar[np.ndarray] = NO_BOUNDS

    @property
    def stepper(self) -> Stepper:
        # By name, so that code which only reads a task never imports Gymnasium.
        return resolve_name("qpwm.tasks.gym.stepping:stepper")(self.source, self.arguments)

    @property
    def observations(self) -> np.ndarray:
        return np.zeros((0, len(self.mean) - self._visible.start), np.float32)

    @property
    def _visible(self) -> slice:
        return slice(self.prototypes.shape[1], len(self.mean))

    def seen(self, states: np.ndarray) -> np.ndarray:
        return states[:, self._visible].astype(np.float32)

    def standardised(self, observations: np.ndarray) -> np.ndarray:
        return (observations - self.mean[self._visible]) / self.spread[self._visible]

    def cells(self, states: np.ndarray) -> np.ndarray:
        """The nearest prototype of each."""
        hidden = slice(self._visible.start)
        scaled = (states[:, hidden] - self.mean[hidden]) / self.spread[hidden]
        return (np.square(self.prototypes).sum(1) - 2 * scaled @ self.prototypes.T).argmin(1)

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        return self.stepper.started(uniform(stream(key, "start"), episodes))

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        return self.seen(states)

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.stepper.stepped(states, actions, uniform(key, episodes, time))
