"""Hidden-Goal GridWorld: a beacon shows the goal corner once, and any corner ends the episode."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from qpwm.domains import DOMAINS
from qpwm.errors import QpwmError, nearest
from qpwm.simulation.domain import Domain, Heuristic, Split, StructuralTest, random_walks

Cell = tuple[int, int]

SIZE = 5
BEACON = (3, 3)
CORNERS = ((1, 1), (1, SIZE), (SIZE, 1), (SIZE, SIZE))
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))  # left, right, up, down, stay
CUED_SHARE = 0.8
WAIT = 4

# split: (goals, blank steps after the cue). "all" is the prior that the yardsticks of "shift" hold.
SPLITS = {
    "id": (CORNERS[:3], WAIT),
    "shift": (CORNERS[3:], WAIT),
    "delay": (CORNERS[:3], 20),
    "all": (CORNERS, WAIT),
}


class State(NamedTuple):
    position: Cell
    goal: Cell
    fired: bool = False
    cue: bool = False  # the goal is on show
    held: int = 0  # actions that will still have no effect
    ended: bool = False


class GridWorld(gymnasium.Env):
    """Observes (x, y, cue x, cue y), scaled to [-1, 1]. The cue is (0, 0) while it is not shown."""

    def __init__(self, split: str = "id") -> None:
        if split not in SPLITS:
            raise QpwmError(f"GridWorld has no split '{split}'. {nearest(split, SPLITS)}")
        self._goals, self._wait = SPLITS[split]
        self._state = State(BEACON, self._goals[0])
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self.observation_space = gymnasium.spaces.Box(-1, 1, (4,), np.float32)

    def start_states(self) -> dict[Hashable, float]:
        cells = product(range(1, SIZE + 1), range(1, SIZE + 1))
        elsewhere = [cell for cell in cells if cell != BEACON and cell not in CORNERS]
        starts: dict[Hashable, float] = {}
        for goal in self._goals:
            starts[_fire(State(BEACON, goal), self._wait)] = CUED_SHARE / len(self._goals)
            for cell in elsewhere:
                starts[State(cell, goal)] = (1 - CUED_SHARE) / len(elsewhere) / len(self._goals)
        return starts

    def get_state(self) -> State:
        return self._state

    def set_state(self, state: Any) -> None:
        self._state = State(*state)

    def observe(self) -> np.ndarray:
        cue = _scaled(self._state.goal) if self._state.cue else (0, 0)
        return np.array([*_scaled(self._state.position), *cue], np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        starts = self.start_states()
        self.set_state(list(starts)[self.np_random.choice(len(starts), p=list(starts.values()))])
        return self.observe(), {"success": False}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(MOVES):
            raise QpwmError(f"GridWorld's actions are 0 to {len(MOVES) - 1}, not {action}.")
        state, reward = self._state._replace(cue=False), 0.0
        if state.held:
            state = state._replace(held=state.held - 1)
        elif not state.ended:
            (x, y), (dx, dy) = state.position, MOVES[action]
            x, y = min(max(x + dx, 1), SIZE), min(max(y + dy, 1), SIZE)
            state = state._replace(position=(x, y), ended=(x, y) in CORNERS)
            if state.ended:
                reward = ((x == state.goal[0]) + (y == state.goal[1])) / 2
            elif state.position == BEACON and not state.fired:
                state = _fire(state, self._wait)
        self._state = state
        success = state.ended and state.position == state.goal
        return self.observe(), reward, state.ended, False, {"success": success}


def _fire(state: State, wait: int) -> State:
    return state._replace(position=BEACON, fired=True, cue=True, held=wait)


def _scaled(cell: Cell) -> tuple[float, ...]:
    return tuple(2 * (coordinate - 1) / (SIZE - 1) - 1 for coordinate in cell)


def _toward(target: Cell, cell: Cell) -> list[int]:
    """The moves that bring `cell` closer to `target`; staying, once it is there."""
    gap_x, gap_y = target[0] - cell[0], target[1] - cell[1]
    closer = [action for action, (dx, dy) in enumerate(MOVES) if dx * gap_x + dy * gap_y > 0]
    return closer or [MOVES.index((0, 0))]


def _expert(corner: Cell, state: State) -> list[int]:
    return _toward(corner, state.position)


def _head_for_nearest(targets: tuple[Cell, ...], observation: np.ndarray) -> int:
    x, y = (round((value + 1) * (SIZE - 1) / 2) + 1 for value in observation[:2].tolist())
    return _toward(min(targets, key=lambda to: abs(to[0] - x) + abs(to[1] - y)), (x, y))[0]


def _teleport(corner: Cell, state: State) -> State:
    return state._replace(position=corner, cue=False, held=0)


def _revealed_corner(state: State) -> int | None:
    return CORNERS.index(state.goal) if state.cue or state.position == state.goal else None


def _tests() -> list[StructuralTest]:
    """Appendix B.1: six probes with five continuations each, then 70 more walks dealt round."""
    probes: list[Callable[[State], State]] = [partial(_teleport, corner) for corner in CORNERS]
    probes += [partial(_fire, wait=WAIT), lambda state: state]
    walks = random_walks(len(MOVES), lengths=range(3, 8), count=3 + 70)
    heuristics = [Heuristic(partial(_head_for_nearest, to), 5) for to in ((BEACON,), CORNERS)]
    shared: list[tuple[int, ...] | Heuristic] = [*walks[:3], *heuristics]
    pairs = list(product(probes, shared))
    pairs += [(probes[i % len(probes)], walk) for i, walk in enumerate(walks[3:])]
    return [StructuralTest(probe, continuation, _revealed_corner) for probe, continuation in pairs]


DOMAIN = Domain(
    make=GridWorld,
    # No action has an effect while the cue shows, and all other observations are the same under
    # every goal. So a memoryless policy's corner is independent of the goal.
    splits={"id": Split("id", 1 / 3), "shift": Split("all", 1 / 4), "delay": Split("delay", 1 / 3)},
    horizon=DOMAINS["gridworld"][2],
    train_episodes=20_000,
    validation_episodes=2_000,
    tests=_tests(),
    n_outcomes=len(CORNERS),
    experts=[partial(_expert, corner) for corner in CORNERS],
    belief_target=lambda state: _scaled(state.goal),
    belief_head="gaussian",
    cued=lambda state: state.cue,
)
