"""The coverage ladder: GridWorlds whose goal may be any of the 16 border cells."""

from dataclasses import replace
from functools import cache
from itertools import product

from qpwm.envs import LADDER
from qpwm.envs.gridworld import STAY, Cell, GridWorld, grid_domain
from qpwm.streams import uniform
from qpwm.tasks.finite.domain import Domain


class Border(GridWorld):
    """A GridWorld whose goal may be any border cell, which the agent chooses by staying on it.

    If arriving chose a cell, no corner could be reached.
    """

    @classmethod
    @cache
    def targets(cls) -> tuple[Cell, ...]:
        """List the border cells in the order in which training takes them in.

        GridWorld's training corners come first, then the sides in a fixed random order, and last
        its held-out corner.
        """
        *trained, held_out = GridWorld.targets()
        cells = product(range(1, cls.SIZE + 1), repeat=2)
        edges = 1, cls.SIZE
        sides = [(x, y) for x, y in cells if (x in edges) != (y in edges)]
        return *trained, *(sides[i] for i in uniform(0, range(len(sides))).argsort()), held_out

    def chooses(self, cell: Cell, action: int) -> bool:
        """Say whether this action commits to the cell: only staying on a border cell does."""
        return action == STAY and cell in self.targets()


class Border3(Border):
    """The ladder's rung that trains on 3 of the 16 goals."""

    TRAINED = 3


class Border6(Border):
    """The ladder's rung that trains on 6 of the 16 goals."""

    TRAINED = 6


class Border12(Border):
    """The ladder's rung that trains on 12 of the 16 goals."""

    TRAINED = 12


def _rung(env: type[Border], horizon: int) -> Domain:
    """Define the task of one rung of the ladder, which has no `delay` split."""
    domain = grid_domain(env, horizon, "raw")
    return replace(domain, splits={split: domain.splits[split] for split in ("id", "shift")})


RUNGS = {
    name: _rung(env, entry.horizon)
    for (name, entry), env in zip(LADDER.items(), (Border3, Border6, Border12), strict=True)
}
