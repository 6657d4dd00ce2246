"""MiniGrid-HiddenKey: three opaque doors, with a key behind one and a ball behind another.

# # 0 # 1 #
# # D # D #      The agent starts at >. In a cued episode it first sees through the walls.
# > . . . #
# # # D # #      Walking into a door opens it and ends the episode.
# # # 2 # #

A probe opens a door at no risk, or teleports to it. The heuristics follow either wall, and the
outcome is the region in which the key is seen.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from minigrid.core.constants import DIR_TO_VEC, OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Door, Key, Wall
from minigrid.minigrid_env import MiniGridEnv

from qpwm.envs import ENVS
from qpwm.envs.environment import DELAY, WAIT, StateEnv, known_split, shortest_actions
from qpwm.tasks.finite.domain import Domain, cue_splits, dealt_tests

Pose = tuple[int, int, int]  # x, y, and MiniGrid's direction: east, south, west, north

LEFT, RIGHT, FORWARD = range(3)
WIDTH, HEIGHT, START = 6, 7, (1, 3, 0)
CORRIDOR = [(x, 3) for x in range(1, 5)]
REGIONS = "top-left", "top-right", "bottom-centre"
FACING_DOOR: tuple[Pose, ...] = (2, 3, 3), (4, 3, 3), (3, 3, 1)
COORDINATES = (0, 0), (2, 0), (1, 1)  # of the regions, for BD-S
CUED_SHARE, BALL_REWARD = 0.7, 0.5

# split: (the key's regions, wait)
SPLITS = {
    "id": ((0, 1), WAIT),
    "shift": ((2,), WAIT),
    "delay": ((0, 1), DELAY),
    "all": ((0, 1, 2), WAIT),
}


class State(NamedTuple):
    pose: Pose
    key: int
    ball: int
    cue: bool = False
    held: int = 0
    opened: int | None = None
    ended: bool = False

    @property
    def won(self) -> bool:
        return self.ended and self.opened == self.key


class MiniGrid(StateEnv, MiniGridEnv):  # type: ignore[misc]
    """Observes MiniGrid's 7 x 7 egocentric view: an object, a colour and a state code per cell."""

    def __init__(self, split: str = "id", render_mode: str | None = None) -> None:
        self._keys, self._wait = known_split(SPLITS, split)
        mission = MissionSpace(mission_func=_mission)
        MiniGridEnv.__init__(self, mission, width=WIDTH, height=HEIGHT, render_mode=render_mode)
        self.observation_space = self.observation_space["image"]  # type: ignore[index]
        self.action_space, self.step_count = gymnasium.spaces.Discrete(3), 0
        self.set_state(next(iter(self.start_states())))

    def start_states(self) -> dict[Hashable, float]:
        places = [(key, ball) for key in self._keys for ball in range(3) if ball != key]
        return {
            State(START, key, ball, cue, self._wait * cue): share / len(places)
            for key, ball in places
            for cue, share in ((True, CUED_SHARE), (False, 1 - CUED_SHARE))
        }

    def set_state(self, state: Any) -> None:
        self._state, self.see_through_walls = state, state.cue
        self.agent_pos, self.agent_dir = state.pose[:2], state.pose[2]
        self._gen_grid(WIDTH, HEIGHT)

    def follow(self, state: State, action: int) -> tuple[State, float]:
        if action == FORWARD and state.pose in FACING_DOOR:
            door = FACING_DOOR.index(state.pose)
            reward = {state.key: 1.0, state.ball: BALL_REWARD}.get(door, 0.0)
            return state._replace(opened=door, ended=True), reward
        MiniGridEnv.step(self, action)
        return state._replace(pose=(*map(int, self.agent_pos), self.agent_dir)), 0.0  # type: ignore[arg-type]

    def observe(self) -> np.ndarray:
        return self.gen_obs()["image"]

    def picture(self) -> np.ndarray:
        return self.get_frame(highlight=True, tile_size=24)

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid, state = Grid(width, height), self._state
        for x, y in np.ndindex(width, height):
            self.grid.set(x, y, None if (x, y) in CORRIDOR else Wall())
        for region, (x, y, direction) in enumerate(FACING_DOOR):
            dy = DIR_TO_VEC[direction][1]
            self.grid.set(x, y + dy, Door("purple", is_open=region == state.opened))
            self.grid.set(x, y + 2 * dy, {state.key: Key("yellow"), state.ball: Ball()}.get(region))


def _mission() -> str:
    return "open the door that hides the key"


def _move(pose: Pose, action: int) -> Pose:
    x, y, direction = pose
    if action != FORWARD:
        return x, y, (direction + (-1, 1)[action]) % 4
    dx, dy = DIR_TO_VEC[direction].tolist()
    return (x + dx, y + dy, direction) if (x + dx, y + dy) in CORRIDOR else pose


def _expert(door: int, state: State) -> list[int]:
    target = FACING_DOOR[door]
    return [FORWARD] if state.pose == target else shortest_actions(_move, 3, state.pose, target)


def _teleport(door: int, reveal: bool, state: State) -> State:
    return state._replace(
        pose=FACING_DOOR[door], cue=False, held=0, opened=door if reveal else None
    )


def _follow_wall(turn: int, view: np.ndarray) -> int:
    """Turn to a door on one side, or away from a wall; else walk."""
    ahead, beside = view[3, 5, 0], view[(2, 4)[turn], 6, 0]
    door_beside = beside == OBJECT_TO_IDX["door"] != ahead
    return turn if door_beside or ahead == OBJECT_TO_IDX["wall"] else FORWARD


def _seen_key(state: State) -> int | None:
    return state.key if state.cue or state.opened == state.key else None


_PROBES: list[Callable[[State], State]] = [
    *(partial(_teleport, door, reveal) for reveal in (True, False) for door in range(3)),
    lambda state: state,
]

DOMAIN = Domain(
    make=MiniGrid,
    splits=cue_splits(1 / 2, 1 / 3),
    horizon=ENVS["minigrid"].horizon,
    train_episodes=10_000,
    validation_episodes=1_000,
    tests=dealt_tests(_PROBES, [partial(_follow_wall, turn) for turn in range(2)], _seen_key, 3),
    n_outcomes=len(REGIONS),
    experts=[partial(_expert, door) for door in range(3)],
    belief_target=lambda state: COORDINATES[state.key],
    belief_head="categorical",
    cued=lambda state: state.cue,
    hidden=lambda state: (state.key,),
    describe=lambda state: f"key {REGIONS[state.key]}",
    features="codes",
)
