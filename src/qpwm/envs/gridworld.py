"""Hidden-Goal GridWorld: a beacon shows the goal corner once, and any corner ends the episode.

A probe teleports to a corner, or to the centre, which fires the beacon again. The heuristics head
for the beacon or the nearest corner, and the outcome is the corner that is revealed as the goal.
"""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import product
from typing import NamedTuple

import gymnasium
import numpy as np

from qpwm.envs import ENVS
from qpwm.envs.environment import DELAY, WAIT, StateEnv, known_split
from qpwm.tasks.finite.domain import Domain, cue_splits, dealt_tests

Cell = tuple[int, int]

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))  # left, right, up, down, stay
STAY = MOVES.index((0, 0))
CUED_SHARE = 0.8


class State(NamedTuple):
    position: Cell
    goal: Cell
    fired: bool = False
    cue: bool = False  # the goal is on show
    held: int = 0  # actions that will still have no effect
    ended: bool = False

    @property
    def won(self) -> bool:
        return self.ended and self.position == self.goal


class GridWorld(StateEnv):
    """Observes (x, y, cue x, cue y), scaled to [-1, 1]. The cue is (0, 0) while it is not shown."""

    SIZE, BEACON, CELL_PIXELS = 5, (3, 3), 16
    TRAINED = 3  # the first of `targets` are the goals of training, and the rest those of `shift`

    def __init__(self, split: str = "id", render_mode: str | None = None) -> None:
        known, held_out = self.targets()[: self.TRAINED], self.targets()[self.TRAINED :]
        splits = {
            "id": (known, WAIT),
            "shift": (held_out, WAIT),
            "delay": (known, DELAY),
            "all": (self.targets(), WAIT),  # the prior that the reference policies of "shift" hold
        }
        (self._goals, self._wait), self.render_mode = known_split(splits, split), render_mode
        self._state = State(self.BEACON, self._goals[0])
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self.observation_space = gymnasium.spaces.Box(-1, 1, (4,), np.float32)

    @classmethod
    def targets(cls) -> tuple[Cell, ...]:
        """The cells that can be the goal."""
        return tuple(product((1, cls.SIZE), (1, cls.SIZE)))

    def chooses(self, cell: Cell, action: int) -> bool:
        """Whether the action that led to this cell ends the episode."""
        return cell in self.targets()

    def reward(self, chosen: Cell, goal: Cell) -> float:
        return ((chosen[0] == goal[0]) + (chosen[1] == goal[1])) / 2

    @classmethod
    def scaled(cls, cell: Cell) -> tuple[float, ...]:
        return tuple(2 * (coordinate - 1) / (cls.SIZE - 1) - 1 for coordinate in cell)

    @classmethod
    def position_in(cls, observation: np.ndarray) -> Cell:
        x, y = (round((value + 1) * (cls.SIZE - 1) / 2) + 1 for value in observation[:2].tolist())
        return x, y

    @classmethod
    def fire(cls, state: State, wait: int = WAIT) -> State:
        return state._replace(position=cls.BEACON, fired=True, cue=True, held=wait)

    def start_states(self) -> dict[Hashable, float]:
        cells = product(range(1, self.SIZE + 1), range(1, self.SIZE + 1))
        elsewhere = [cell for cell in cells if cell not in (self.BEACON, *self.targets())]
        starts: dict[Hashable, float] = {}
        for goal in self._goals:
            starts[self.fire(State(self.BEACON, goal), self._wait)] = CUED_SHARE / len(self._goals)
            for cell in elsewhere:
                starts[State(cell, goal)] = (1 - CUED_SHARE) / len(elsewhere) / len(self._goals)
        return starts

    def follow(self, state: State, action: int) -> tuple[State, float]:
        (x, y), (dx, dy) = state.position, MOVES[action]
        x, y = min(max(x + dx, 1), self.SIZE), min(max(y + dy, 1), self.SIZE)
        state = state._replace(position=(x, y), ended=self.chooses((x, y), action))
        if state.ended:
            return state, self.reward(state.position, state.goal)
        fires = state.position == self.BEACON and not state.fired
        return self.fire(state, self._wait) if fires else state, 0.0

    def observe(self) -> np.ndarray:
        cue = self.scaled(self._state.goal) if self._state.cue else (0, 0)
        return np.array([*self.scaled(self._state.position), *cue], np.float32)

    def picture(self) -> np.ndarray:
        side = self.CELL_PIXELS
        image = np.full((self.SIZE * side, self.SIZE * side, 3), 40, np.uint8)
        image[::side], image[:, ::side] = 70, 70

        def paint(cell: Cell, margin: int, colour: tuple[int, int, int]) -> None:
            x, y = (slice((c - 1) * side + margin, c * side + 1 - margin) for c in cell)
            image[y, x] = colour

        paint(self.BEACON, 1, (90, 90, 90))
        if self._state.cue:
            paint(self._state.goal, 1, (255, 200, 0))
        paint(self._state.position, 3, (80, 170, 255))
        return image


def _toward(target: Cell, cell: Cell) -> list[int]:
    """The moves that bring `cell` closer to `target`; staying, once it is there."""
    gap_x, gap_y = target[0] - cell[0], target[1] - cell[1]
    closer = [action for action, (dx, dy) in enumerate(MOVES) if dx * gap_x + dy * gap_y > 0]
    return closer or [STAY]


def grid_domain(env: type[GridWorld], horizon: int, features: str) -> Domain:
    cells = env.targets()

    def teleport(cell: Cell, state: State) -> State:
        return state._replace(position=cell, cue=False, held=0)

    def head_for_nearest(targets: tuple[Cell, ...], observation: np.ndarray) -> int:
        x, y = env.position_in(observation)
        return _toward(min(targets, key=lambda to: abs(to[0] - x) + abs(to[1] - y)), (x, y))[0]

    def revealed_goal(state: State) -> int | None:
        return cells.index(state.goal) if state.cue or state.position == state.goal else None

    def expert(cell: Cell, state: State) -> list[int]:
        return _toward(cell, state.position)

    probes: list[Callable[[State], State]] = [partial(teleport, cell) for cell in cells]
    probes += [partial(env.fire), lambda state: state]
    heuristics = [partial(head_for_nearest, targets) for targets in ((env.BEACON,), cells)]
    return Domain(
        make=env,
        splits=cue_splits(1 / env.TRAINED, 1 / len(cells)),
        horizon=horizon,
        train_episodes=20_000,
        validation_episodes=2_000,
        tests=dealt_tests(probes, heuristics, revealed_goal, len(MOVES)),
        n_outcomes=len(cells),
        experts=[partial(expert, cell) for cell in cells],
        belief_target=lambda state: env.scaled(state.goal),
        belief_head="gaussian",
        cued=lambda state: state.cue,
        hidden=lambda state: (cells.index(state.goal),),
        describe=lambda state: f"goal {state.goal}",
        features=features,
        outcome_values=[env.scaled(cell) for cell in cells],
    )


DOMAIN = grid_domain(GridWorld, ENVS["gridworld"].horizon, "raw")
