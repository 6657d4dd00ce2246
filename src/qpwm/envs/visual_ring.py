"""Ring, seen as 64 x 64 pixels."""

from qpwm.envs import ENVS
from qpwm.envs.gridworld import grid_domain
from qpwm.envs.ring import Ring
from qpwm.envs.visual_gridworld import VisualGridWorld


class VisualRing(Ring, VisualGridWorld):
    """Ring's goals and rewards, with Visual GridWorld's pixel observations."""

    SIZE, BEACON, CELL_PIXELS = Ring.SIZE, Ring.BEACON, 12


DOMAIN = grid_domain(VisualRing, ENVS["visual-ring"].horizon, "pixels")
