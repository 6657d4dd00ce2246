"""The benchmark's tasks, as flat observations, with the settings of PPO that depend on the task."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from qpwm.study.config.settings import AgentTask


class Corridor(gymnasium.Env):
    """A cue, and a choice 99 steps later that earns 1 if it names the cue, and -1 if not."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
    STEPS = 100

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.left = int(self.np_random.integers(2)), self.STEPS - 1
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action: Any) -> Any:
        ends, self.left = self.left == 0, self.left - 1
        reward = ends * (1.0 if action == self.cue else -1.0)
        return np.array([0, self.left == 0], np.float32), reward, ends, False, {}


def popgym(name: str) -> gymnasium.Env:
    """Make a POPGym task with one-hot observations."""
    return one_hot(gymnasium.make(f"popgym:popgym-{name}-v0").unwrapped)


def minesweeper() -> gymnasium.Env:
    """Make MineSweeperEasy, in which the agent must also be shown the cell that it chose."""
    from popgym.wrappers import PreviousAction

    return one_hot(PreviousAction(gymnasium.make("popgym:popgym-MineSweeperEasy-v0").unwrapped))


def one_hot(env: gymnasium.Env) -> gymnasium.Env:
    """Flatten discrete observations as Gymnasium does, in a fifth of its time."""
    space: Any = env.observation_space
    parts = space if isinstance(space, spaces.Tuple) else [space]
    sizes = np.hstack([part.nvec if part.shape else part.n for part in parts])
    starts = sizes.cumsum() - sizes

    def flat(seen: Any) -> np.ndarray:
        code = np.zeros(sizes.sum(), np.float32)
        code[starts + (np.hstack(seen) if isinstance(seen, tuple) else seen)] = 1
        return code

    return wrappers.TransformObservation(env, flat, spaces.Box(0, 1, (sizes.sum(),)))


def minigrid_memory() -> gymnasium.Env:
    """Make MiniGrid-MemoryS7 with a view of 3 x 3 cells, each as the one-hot kind of its object."""
    env = gymnasium.make("minigrid:MiniGrid-MemoryS7-v0", agent_view_size=3).unwrapped
    kinds = np.eye(11, dtype=np.float32)
    return wrappers.TransformObservation(
        env, lambda seen: kinds[seen["image"][..., 0]].ravel(), spaces.Box(0, 1, (9 * len(kinds),))
    )


class Task(NamedTuple):
    make: Callable[[], gymnasium.Env]
    window: int  # of backpropagation: a whole episode, where episodes have one length
    discount: float  # low where an answer is paid at once


TASKS: dict[AgentTask, Task] = {
    "repeat-previous": Task(partial(popgym, "RepeatPreviousMedium"), 103, 0.3),
    "count-recall": Task(partial(popgym, "CountRecallEasy"), 51, 0.3),
    "autoencode": Task(partial(popgym, "AutoencodeEasy"), 103, 0.3),
    "corridor": Task(Corridor, Corridor.STEPS, 0.99),
    "minigrid-memory": Task(minigrid_memory, 64, 0.99),
    "minesweeper": Task(minesweeper, 64, 0.99),
}
