"""Visual GridWorld: the same task on 4 x 4 cells, seen as 64 x 64 pixels."""

import gymnasium
import numpy as np

from qpwm.envs import ENVS
from qpwm.envs.gridworld import Cell, GridWorld, grid_domain


class VisualGridWorld(GridWorld):
    """A GridWorld seen as pixels, in which the cue lights the goal's cell for one frame."""

    SIZE, BEACON = 4, (2, 2)

    def __init__(self, split: str = "id", render_mode: str | None = None) -> None:
        super().__init__(split, render_mode)
        self.observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 3), np.uint8)

    @classmethod
    def position_in(cls, observation: np.ndarray) -> Cell:
        """Read the agent's cell from a frame, as the one whose middle is the bluest."""
        middles = slice(cls.CELL_PIXELS // 2, None, cls.CELL_PIXELS)
        y, x = divmod(int(observation[middles, middles, 2].argmax()), cls.SIZE)
        return x + 1, y + 1

    def observe(self) -> np.ndarray:
        """Give the picture of the grid, padded to 64 x 64 pixels."""
        padding = 0, 64 - self.SIZE * self.CELL_PIXELS
        return np.pad(self.picture(), (padding, padding, (0, 0)))


DOMAIN = grid_domain(VisualGridWorld, ENVS["visual-gridworld"].horizon, "pixels")
