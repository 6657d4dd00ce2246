"""Benchmarks as their users make them: with the usual wrappers, or with velocities hidden."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers


class Distracted(gymnasium.Env):
    """One of three cues, then 4 to 8 noisy steps, and then the cue must be named."""

    observation_space, action_space = (
        gymnasium.spaces.Box(-9, 9, (6,)),
        gymnasium.spaces.Discrete(3),
    )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers(3), self.np_random.integers(5, 10)
        return np.eye(6, dtype=np.float32)[self.cue], {}

    def step(self, action: int) -> Any:
        reward, self.left = float(self.left == 0 and action == self.cue), self.left - 1
        seen = np.float32([0, 0, 0, self.left == 0, *self.np_random.normal(size=2)])
        return seen, reward, bool(self.left < 0), False, {}


def small_view(name: str) -> gymnasium.Env:
    """Make a MiniGrid task that shows 3 x 3 cells, and nothing else."""
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make(f"MiniGrid-{name}-v0", agent_view_size=3))


def showing(name: str, entries: list[int]) -> gymnasium.Env:
    """Make a task that shows only these entries of its observation."""
    space = (env := gymnasium.make(name)).observation_space
    shown = gymnasium.spaces.Box(space.low[entries], space.high[entries], dtype=space.dtype)
    return wrappers.TransformObservation(env, lambda seen: seen[entries], shown)


def pong() -> gymnasium.Env:
    """Make Pong in grey frames of 84 x 84, four steps apart."""
    return wrappers.AtariPreprocessing(gymnasium.make("ale_py:ALE/Pong-v5", frameskip=1))


_POPGYM = (
    *("RepeatFirst", "RepeatPrevious", "CountRecall", "Autoencode", "HigherLower"),
    *("MultiarmedBandit", "Battleship", "Concentration", "MineSweeper", "LabyrinthEscape"),
    *("LabyrinthExplore", "PositionOnlyCartPole", "NoisyPositionOnlyCartPole"),
    *("VelocityOnlyCartpole", "PositionOnlyPendulum", "NoisyPositionOnlyPendulum"),
)
TASKS: dict[str, str | Callable[[], gymnasium.Env]] = {
    **{f"{name}Easy": f"popgym-{name}Easy-v0" for name in _POPGYM},
    "MiniGrid-MemoryS7, 3 x 3": partial(small_view, "MemoryS7"),
    "MiniGrid-DoorKey-5x5": "MiniGrid-DoorKey-5x5-v0",
    "MiniGrid-RedBlueDoors-6x6": "MiniGrid-RedBlueDoors-6x6-v0",
    "MortarMayhem-Grid": "MortarMayhem-Grid-v0",
    "MysteryPath-Grid": "MysteryPath-Grid-v0",
    "LunarLander, no velocities": partial(showing, "LunarLander-v3", [0, 1, 4, 6, 7]),
    "Hopper, no velocities": partial(showing, "Hopper-v5", [0, 1, 2, 3, 4]),
    "Pong": pong,
}
