"""A user's environment that is not finite. Its states stay in the process that steps them."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.sampled.starts import WORDS, started
from qpwm.tasks.simulator import Stepped

if TYPE_CHECKING:
    from qpwm.tasks.gym.environment import Environment, Step

STARTS = 5000  # every episode begins at one of so many resets, which the filter searches too
MOST_STARTS = 100_000  # that it searches for a history which those do not explain


class Starts(NamedTuple):
    frames: np.ndarray  # the distinct first observations
    which: np.ndarray  # [STARTS] the one that each shows
    sites: int  # one for each word that a reset takes, and one for the rest


class Session:
    """One process's environment, and what it has worked out with it."""

    def __init__(self, source: str, arguments: str) -> None:
        self._source, self._arguments = source, arguments
        self.draws = uniform(stream(0, "starts"), range(STARTS))
        self.running: dict[int, Step] = {}  # by episode
        self._further: list[tuple[np.ndarray, np.ndarray]] = []  # draws, and what they show hashed
        self.too_sure = 0  # histories, of the last that were filtered
        self.check_again: Callable[[], Any] = tuple  # the copy, where it was checked before
        self.rollouts: dict[Hashable, np.ndarray] = {}

    @cached_property
    def env(self) -> "Environment":
        # By name, so that code which only reads a task never imports Gymnasium.
        made = resolve_name("qpwm.tasks.gym.environment:Environment")
        return made(self._source, json.loads(self._arguments))

    @cached_property
    def starts(self) -> Starts:
        shown: dict[bytes, tuple[int, np.ndarray]] = {}
        which, most = [], 0
        for step, taken in (started(self.env, draw) for draw in self.draws.tolist()):
            frame, most = step.observation, max(most, taken)
            which.append(shown.setdefault(frame.tobytes(), (len(shown), frame))[0])
        frames = np.array([frame for _, frame in shown.values()])
        return Starts(frames, np.array(which), min(most + 1, WORDS))

    def further_starts(self, frame: np.ndarray) -> Iterator[list[float]]:
        """Batch by batch, the draws of other resets that show exactly this."""
        for batch in range(MOST_STARTS // STARTS - 1):
            if batch == len(self._further):
                draws = uniform(stream(0, "starts", batch), range(STARTS))
                frames = (started(self.env, draw)[0].observation for draw in draws.tolist())
                self._further.append((draws, np.array(list(map(_hashed, frames)))))
            draws, hashes = self._further[batch]
            if found := draws[hashes == _hashed(frame)].tolist():
                yield found


def _hashed(frame: np.ndarray) -> int:
    return hash((frame.astype(float) + 0.0).tobytes())  # so that -0 is 0


session = lru_cache(maxsize=16)(Session)


@dataclass(frozen=True)
class Sampled(Stepped):
    """The `Simulator`. A state's row is (its episode, ended, success). Arrays are from play."""

    source: str
    arguments: str  # JSON
    horizon: int
    action_names: list[str]
    action_bounds: np.ndarray
    has_success: bool
    reward_unit: float
    bandwidth: float  # of the filter's kernel in standard deviations; 0 if observations are whole
    observations: np.ndarray  # [0, X], for their size and type
    mean: np.ndarray  # [X]
    spread: np.ndarray  # [X]
    scales: np.ndarray  # [D] of a state's numbers; infinite for one that never varied
    prototypes: np.ndarray  # [V, D] scaled states, whose cells BD-S predicts

    @property
    def session(self) -> Session:
        return session(self.source, self.arguments)

    def standardised(self, observations: np.ndarray) -> np.ndarray:
        return (observations - self.mean) / self.spread

    def scaled(self, numbers: list[float]) -> np.ndarray:
        return fitted(numbers, len(self.scales)) / self.scales

    def cell(self, scaled: np.ndarray) -> int:
        """The nearest prototype."""
        return int(np.square(self.prototypes - scaled).sum(1).argmin())

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        if not self.session.env.masked:
            return None
        return np.array([self.session.running[episode].legal for episode in states[:, 0]])

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        own, starts = self.session, (uniform(stream(key, "start"), episodes) * STARTS).astype(int)
        own.running.clear()
        return self._rows(episodes, (started(own.env, draw)[0] for draw in own.draws[starts]))

    def luck_of(self, key: int, episode: int) -> "tuple[Step, list[float]]":
        """Give the start and the draws that `play` gives one episode."""
        self.reset(key, np.array([episode]))
        return self.session.running[episode], uniform(key, episode, range(self.horizon)).tolist()

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        return np.array([self.session.running[episode].observation for episode in states[:, 0]])

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Only from each episode's latest state."""
        own, moves = (
            self.session,
            zip(states[:, 0], actions, uniform(key, episodes, time), strict=True),
        )
        rows = self._rows(
            states[:, 0], (own.env.after(own.running[e], *move) for e, *move in moves)
        )
        return rows, np.array([own.running[episode].reward for episode in rows[:, 0]])

    def _rows(self, episodes: np.ndarray, steps: "Iterable[Step]") -> np.ndarray:
        own, rows = self.session, []
        for episode, step in zip(episodes.tolist(), steps, strict=True):
            own.running[episode] = own.env.kept(step)
            rows.append((episode, step.ended, step.success))
        return np.array(rows, np.int64)


def fitted(numbers: list[float], size: int) -> np.ndarray:
    """Cut or padded to this size."""
    return np.nan_to_num(np.array((numbers + [0.0] * size)[:size]), posinf=0, neginf=0)
