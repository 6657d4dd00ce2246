"""MiniWorld-Room: a lane leads into a hall with four curtained booths, and one holds the object.

2 | . | 3      A booth has a desk, a shelf, a table or a cabinet, in an order that varies.
0 | . | 1      In a cued episode the curtains and covers are off for the first frame.
    ^          Entering a booth is final; picking up there ends the episode.

A probe takes the covers off, and teleports into or in front of a booth. The heuristics walk toward
a curtain or else turn, and the outcome is whether the object is seen or picked up.
"""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import product
from typing import NamedTuple

import gymnasium
import numpy as np

from qpwm.envs import ENVS
from qpwm.envs.environment import DELAY, WAIT, StateEnv, known_split, shortest_actions
from qpwm.envs.miniworld_views import BOOTHS, FURNITURE, Pose, View, frame_of
from qpwm.tasks.finite.domain import Domain, cue_splits, dealt_tests

LEFT, RIGHT, FORWARD, PICK_UP = range(4)
START, HEADINGS = (0, 0, 0), ((0, 1), (-1, 0), (0, -1), (1, 0))
WALKABLE = {(0, 0), (0, 1), (0, 2), *(booth[:2] for booth in BOOTHS)}
CUED_SHARE, DECOY_REWARD = 0.7, 0.5

# The furniture of each booth. Every four orders are a Latin square: each piece stands everywhere.
ORDERS = [
    (*row[shift:], *row[:shift])
    for row in ((0, 1, 2, 3), (0, 2, 3, 1), (0, 3, 1, 2))
    for shift in range(4)
]
# split: (orders, the object's furniture, wait)
SPLITS = {
    "id": (range(8), range(3), WAIT),
    "shift": (range(8, 12), range(3, 4), WAIT),
    "delay": (range(8), range(3), DELAY),
    "all": (range(12), range(4), WAIT),
}


class State(NamedTuple):
    pose: Pose
    order: int
    target: int  # the furniture that the object is on
    decoy: int
    cue: bool = False
    held: int = 0
    uncovered: bool = False  # by a probe
    ended: bool = False

    def booth_of(self, furniture: int) -> Pose:
        return BOOTHS[ORDERS[self.order].index(furniture)]

    @property
    def won(self) -> bool:
        return self.ended and self.pose == self.booth_of(self.target)


class MiniWorld(StateEnv):
    """Observes Miniworld's first-person rendering, 64 x 64. It needs no display."""

    def __init__(self, split: str = "id", render_mode: str | None = None) -> None:
        self._orders, self._targets, self._wait = known_split(SPLITS, split)
        self._state = next(iter(self.start_states()))
        self.observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        self.action_space, self.render_mode = gymnasium.spaces.Discrete(4), render_mode

    def start_states(self) -> dict[Hashable, float]:
        places = [p for p in product(self._orders, self._targets, range(4)) if p[1] != p[2]]
        return {
            State(START, *place, cue, self._wait * cue): share / len(places)
            for place in places
            for cue, share in ((True, CUED_SHARE), (False, 1 - CUED_SHARE))
        }

    def follow(self, state: State, action: int) -> tuple[State, float]:
        if action == PICK_UP and state.pose in BOOTHS:
            worth = {state.booth_of(state.target): 1.0, state.booth_of(state.decoy): DECOY_REWARD}
            return state._replace(ended=True), worth.get(state.pose, 0.0)
        return state._replace(pose=_move(state.pose, action)), 0.0

    def observe(self) -> np.ndarray:
        state = self._state
        # Curtains hide every booth but the agent's own, and what is picked up is gone.
        own = state.pose if state.pose in BOOTHS and not state.ended else None
        target, decoy = (
            booth if state.cue or (booth == own and state.uncovered) else None
            for booth in map(state.booth_of, (state.target, state.decoy))
        )
        cover = None if state.uncovered else own
        view = View(state.pose, ORDERS[state.order], not state.cue, target, decoy, cover)
        return frame_of(view).copy()

    def picture(self) -> np.ndarray:
        return self.observe()


def _move(pose: Pose, action: int) -> Pose:
    x, y, heading = pose
    if pose in BOOTHS or action == PICK_UP:
        return pose
    if action != FORWARD:
        return x, y, (heading + (1, -1)[action]) % 4
    dx, dy = HEADINGS[heading]
    return (x + dx, y + dy, heading) if (x + dx, y + dy) in WALKABLE else pose


def _expert(booth: Pose, state: State) -> list[int]:
    return [PICK_UP] if state.pose in BOOTHS else shortest_actions(_move, 4, state.pose, booth)


def _teleport(booth: Pose, inside: bool, state: State) -> State:
    """Into the booth, or into the hall, looking at it. The covers come off."""
    x, y, heading = booth
    return state._replace(pose=(x * inside, y, heading), cue=False, held=0, uncovered=True)


def _seek_curtain(turn: int, frame: np.ndarray) -> int:
    """Walk on if the middle of the view is coloured, as curtains are; else turn."""
    return FORWARD if np.ptp(frame[24, 32]) > 20 else turn


def _object_visible(state: State) -> int | None:
    if state.cue or state.ended or (state.uncovered and state.pose in BOOTHS):
        return int(state.cue or state.pose == state.booth_of(state.target))
    return None


_PROBES: list[Callable[[State], State]] = [
    *(partial(_teleport, booth, inside) for inside in (True, False) for booth in BOOTHS),
    lambda state: state,
]

DOMAIN = Domain(
    make=MiniWorld,
    splits=cue_splits(1 / 3, 1 / 4),
    horizon=ENVS["miniworld"].horizon,
    train_episodes=10_000,
    validation_episodes=1_000,
    tests=dealt_tests(_PROBES, [partial(_seek_curtain, t) for t in range(2)], _object_visible, 4),
    n_outcomes=2,
    experts=[partial(_expert, booth) for booth in BOOTHS],
    belief_target=lambda s: (s.booth_of(s.target)[0], 2 * s.booth_of(s.target)[1] - 3),
    belief_head="gaussian",
    cued=lambda state: state.cue,
    hidden=lambda state: (state.target, state.order),
    describe=lambda state: f"on the {FURNITURE[state.target]}",
    features="pixels",
)
