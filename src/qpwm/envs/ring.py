"""Ring: every other border cell is a goal in training, and those between are held out."""

from functools import cache

from qpwm.envs import ENVS
from qpwm.envs.border import Border
from qpwm.envs.gridworld import Cell, grid_domain


class Ring(Border):
    TRAINED = 8

    @classmethod
    @cache
    def targets(cls) -> tuple[Cell, ...]:
        """The corners and the middles of the sides come first."""
        return tuple(sorted(Border.targets(), key=lambda cell: (sum(cell) % 2, cell)))

    def reward(self, chosen: Cell, goal: Cell) -> float:
        return max(0, 1 - (abs(chosen[0] - goal[0]) + abs(chosen[1] - goal[1])) / 3)


DOMAIN = grid_domain(Ring, ENVS["ring"].horizon, "raw")
