"""The tasks on which faults are planted, with what a fault needs to know of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from benchmarks.tasks import Distracted


class TMaze(gymnasium.Env):
    """A cue, a corridor of 18 cells with a flickering light, and a turn at its end."""

    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.Discrete(3)
    FORWARD = 2

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.left, self.time = self.np_random.integers(2), 18, 0
        return np.float32([2 * self.cue - 1, 0, 0]), {}

    def step(self, action: int) -> Any:
        turned, self.time = self.left == 0 and action != self.FORWARD, self.time + 1
        self.left = max(0, self.left - (action == self.FORWARD))
        seen = np.float32([0, self.left == 0, self.np_random.integers(2)])
        return seen, float(turned and action == self.cue), bool(turned), self.time == 60, {}


class Peek(gymnasium.Env):
    """One of two cues, shown only if the first action looks for it, and named 8 steps later."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(3)
    LOOK = 2

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(2), 0
        return np.float32([0, -1]), {}

    def step(self, action: int) -> Any:
        looked, ends = self.time == 0 and action == self.LOOK, self.time == 9
        self.time += 1
        seen = np.float32([looked * (2 * self.cue - 1), self.time == 9])
        return seen, float(ends and action == self.cue), ends, False, {}


class Task(NamedTuple):
    make: Callable[[], gymnasium.Env]
    answer: Callable[[Any], int]  # the right action, from the unwrapped environment
    cue_entries: slice  # of the observation
    forgetful: float  # the best return without memory; with it, that is 1
    discount: float
    reset_every: int
    lost_after: int  # the usual steps from the cue to that reset
    needed_action: int | None = None  # without which it does not reach the choice or the cue

    def fully_observed(self) -> gymnasium.Env:
        """Make the task with the right action added to each observation."""
        env = self.make()
        codes = np.eye(env.action_space.n, dtype=np.float32)
        space = spaces.Box(-9, 9, (env.observation_space.shape[0] + len(codes),))
        return wrappers.TransformObservation(
            env, lambda seen: np.r_[seen, codes[self.answer(env.unwrapped)]], space
        )


def _popgym(name: str) -> Callable[[], gymnasium.Env]:
    def make() -> gymnasium.Env:
        env = gymnasium.make(f"popgym:popgym-{name}-v0").unwrapped
        codes = np.eye(4, dtype=np.float32)
        return wrappers.TransformObservation(env, codes.__getitem__, spaces.Box(0, 1, (4,)))

    return make


def _cue(env: Any) -> int:
    return env.cue


def _fourth_last(env: Any) -> int:
    return env.deck.suits_idx[env.deck["player"][-4:][0]]


# The verdicts' rule was designed on the first two. The others were kept until it was fixed.
DESIGN = {
    "T-maze": Task(TMaze, _cue, slice(1), 0.5, 0.95, 5, 5, TMaze.FORWARD),
    "RepeatPreviousEasy": Task(
        _popgym("RepeatPreviousEasy"), _fourth_last, slice(4), -0.5, 0.3, 8, 2
    ),
}
KEPT = {
    "RepeatFirstEasy": Task(
        _popgym("RepeatFirstEasy"), lambda env: env.card, slice(4), -0.5, 0.3, 12, 12
    ),
    "Distracted": Task(Distracted, _cue, slice(3), 1 / 3, 0.9, 4, 4),
    "Peek": Task(Peek, _cue, slice(1), 0.5, 0.95, 6, 5, Peek.LOOK),
}
TASKS = DESIGN | KEPT
