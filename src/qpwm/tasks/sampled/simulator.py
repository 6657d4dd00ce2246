"""The simulator of a user's task that is not finite. Its states stay in one process."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.sampled.starts import WORDS, started

if TYPE_CHECKING:
    from qpwm.tasks.gym.environment import Environment, Step

STARTS = 5000  # every episode begins at one of so many resets, which the filter searches too
MOST_STARTS = 100_000  # resets that it searches for a history which those do not explain


class Starts(NamedTuple):
    """What the `STARTS` usual resets show, and how many random words a reset takes."""

    frames: np.ndarray  # the distinct first observations
    which: np.ndarray  # [STARTS] the frame that each reset shows
    sites: int  # one for each word that a reset takes, and one for the rest


class Session:
    """One process's instance of the environment, and the results that it has cached from it."""

    def __init__(self, source: str, arguments: str) -> None:
        self._source, self._arguments = source, arguments
        self.draws = uniform(stream(0, "starts"), range(STARTS))  # which seed the usual resets
        self.running: dict[int, Step] = {}  # the latest step of each episode in play
        self._further: list[tuple[np.ndarray, np.ndarray]] = []  # draws, and what they show hashed
        self.too_sure = 0  # histories, of the last that were filtered
        # Checks the copy of the environment once more, in the process that first checked it.
        self.check_again: Callable[[], None] = lambda: None
        self.rollouts: dict[Hashable, np.ndarray] = {}  # see `programs.played_once`

    @cached_property
    def env(self) -> "Environment":
        """The environment, which is made on first use."""
        # By name, so that code which only reads a task never imports Gymnasium.
        make = resolve_name("qpwm.tasks.gym.environment:Environment")
        return make(self._source, json.loads(self._arguments))

    @cached_property
    def starts(self) -> Starts:
        """The first observations of the usual resets, which are all played on first use."""
        shown: dict[bytes, tuple[int, np.ndarray]] = {}
        which, most_words = [], 0
        for step, words_taken in (started(self.env, draw) for draw in self.draws.tolist()):
            frame, most_words = step.observation, max(most_words, words_taken)
            which.append(shown.setdefault(frame.tobytes(), (len(shown), frame))[0])
        frames = np.array([frame for _, frame in shown.values()])
        return Starts(frames, np.array(which), min(most_words + 1, WORDS))

    def further_starts(self, frame: np.ndarray) -> Iterator[list[float]]:
        """Search beyond the usual resets, and yield in batches the draws that show this frame."""
        for batch in range(MOST_STARTS // STARTS - 1):
            if batch == len(self._further):
                draws = uniform(stream(0, "starts", batch), range(STARTS))
                frames = (started(self.env, draw)[0].observation for draw in draws.tolist())
                self._further.append((draws, np.array(list(map(_frame_hash, frames)))))
            draws, hashes = self._further[batch]
            if matching := draws[hashes == _frame_hash(frame)].tolist():
                yield matching


def _frame_hash(frame: np.ndarray) -> int:
    """Hash an observation by its values, whatever its dtype."""
    return hash((frame.astype(float) + 0.0).tobytes())  # so that -0 is 0


session = lru_cache(maxsize=16)(Session)


@dataclass(frozen=True)
class Sampled:
    """The `Simulator` of a task that is not finite. Its arrays were measured on random play.

    A state's row is (its episode, ended, success). The state itself is in the `session`.
    """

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
        """This process's environment and caches for the task."""
        return session(self.source, self.arguments)

    @property
    def n_actions(self) -> int:
        """The number of choices, or of an action vector's entries."""
        return len(self.action_names)

    def standardised(self, observations: np.ndarray) -> np.ndarray:
        """Scale observations to a mean of 0 and a standard deviation of 1 under random play."""
        return (observations - self.mean) / self.spread

    def scaled_state(self, numbers: list[float]) -> np.ndarray:
        """Put the numbers that describe a state on the scale of the prototypes."""
        return resized(numbers, len(self.scales)) / self.scales

    def nearest_prototype(self, scaled: np.ndarray) -> int:
        """Give the number of the prototype nearest to a scaled state, which is the state's cell."""
        return int(np.square(self.prototypes - scaled).sum(1).argmin())

    def legal(self, states: np.ndarray) -> np.ndarray | None:
        """Flag the choices [n, A] that the masks allow, or give None if there are no masks."""
        if not self.session.env.masked:
            return None
        return np.array([self.session.running[episode].legal for episode in states[:, 0]])

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        """Start each episode at one of the usual resets, and drop any that were in play."""
        session = self.session
        starts = (uniform(stream(key, "start"), episodes) * STARTS).astype(int)
        session.running.clear()
        firsts = (started(session.env, draw)[0] for draw in session.draws[starts])
        return self._record(episodes, firsts)

    def luck_of(self, key: int, episode: int) -> "tuple[Step, list[float]]":
        """Give the start and the draws that `play` gives one episode."""
        self.reset(key, np.array([episode]))
        return self.session.running[episode], uniform(key, episode, range(self.horizon)).tolist()

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        """Give the observation that came with each episode's latest step."""
        return np.array([self.session.running[episode].observation for episode in states[:, 0]])

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Step each episode, and give the next states and the rewards.

        An episode can be stepped only from its latest state, since no earlier one is kept.
        """
        env, running = self.session.env, self.session.running
        moves = zip(states[:, 0], actions, uniform(key, episodes, time), strict=True)
        steps = (env.after(running[episode], action, draw) for episode, action, draw in moves)
        rows = self._record(states[:, 0], steps)
        return rows, np.array([running[episode].reward for episode in rows[:, 0]])

    def ended(self, states: np.ndarray) -> np.ndarray:
        """Flag the states in which the episode is over."""
        return states[:, -2] > 0

    def succeeded(self, last_states: np.ndarray) -> np.ndarray | None:
        """Flag the episodes that ended in success, or give None if the task defines none."""
        return last_states[:, -1] > 0 if self.has_success else None

    def was_cued(self, first_states: np.ndarray) -> np.ndarray:
        """Flag every episode as one that shows its cue, since a user's task marks none."""
        return np.ones(len(first_states), bool)

    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        """Give no hidden factors [n, 0], since a user's task names none."""
        return states[:, :0]

    def expert_policy(
        self, experts: np.ndarray, which: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Give the action chances [n, A] of the experts `which`, the same in every state."""
        return experts[which]

    def _record(self, episodes: np.ndarray, steps: "Iterable[Step]") -> np.ndarray:
        """Keep each step as its episode's latest, and give the rows that stand for their states."""
        session, rows = self.session, []
        for episode, step in zip(episodes.tolist(), steps, strict=True):
            session.running[episode] = session.env.kept(step)
            rows.append((episode, step.ended, step.success))
        return np.array(rows, np.int64)


def resized(numbers: list[float], size: int) -> np.ndarray:
    """Cut numbers to this size or pad them with zeros. Any that is not finite becomes 0."""
    return np.nan_to_num(np.array((numbers + [0.0] * size)[:size]), posinf=0, neginf=0)
