"""Ring: every other border cell is a goal in training, and those between are held out."""

from functools import cache

from qpwm.envs import ENVS
from qpwm.envs.border import Border
from qpwm.envs.gridworld import Cell, grid_domain


class Ring(Border):
    """A GridWorld that trains on every other border cell, and rewards being near the goal."""

    TRAINED = 8

    @classmethod
    @cache
    def targets(cls) -> tuple[Cell, ...]:
        """List the border cells, with those of training first: the corners and sides' middles."""
        return tuple(sorted(Border.targets(), key=lambda cell: (sum(cell) % 2, cell)))

    def reward(self, chosen: Cell, goal: Cell) -> float:
        """Give the reward for choosing a cell: 1 at the goal, less a third for each step away."""
        return max(0, 1 - (abs(chosen[0] - goal[0]) + abs(chosen[1] - goal[1])) / 3)


DOMAIN = grid_domain(Ring, ENVS["ring"].horizon, "raw")
