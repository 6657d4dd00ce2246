"""The coverage ladder: GridWorlds whose goal may be any of the 16 border cells."""

from dataclasses import replace
from functools import cache
from itertools import product

from qpwm.envs import LADDER
from qpwm.envs.gridworld import STAY, Cell, GridWorld, grid_domain
from qpwm.streams import uniform
from qpwm.tasks.finite.domain import Domain


class Border(GridWorld):
    """Staying on a border cell chooses it: if arriving did, no corner could be reached."""

    @classmethod
    @cache
    def targets(cls) -> tuple[Cell, ...]:
        """GridWorld's training corners, the sides in a fixed random order, its held-out corner."""
        *trained, held_out = GridWorld.targets()
        cells = product(range(1, cls.SIZE + 1), repeat=2)
        sides = [cell for cell in cells if sum(c in (1, cls.SIZE) for c in cell) == 1]
        return *trained, *(sides[i] for i in uniform(0, range(len(sides))).argsort()), held_out

    def chooses(self, cell: Cell, action: int) -> bool:
        return action == STAY and cell in self.targets()


class Border3(Border):
    TRAINED = 3


class Border6(Border):
    TRAINED = 6


class Border12(Border):
    TRAINED = 12


def _rung(env: type[Border], horizon: int) -> Domain:
    domain = grid_domain(env, horizon, "raw")
    return replace(domain, splits={split: domain.splits[split] for split in ("id", "shift")})


RUNGS = {
    name: _rung(env, entry.horizon)
    for (name, entry), env in zip(LADDER.items(), (Border3, Border6, Border12), strict=True)
}
