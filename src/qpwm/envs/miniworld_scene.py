"""The room of MiniWorld-Room, built and drawn by Miniworld through EGL, as a process of its own."""

import pickle
import sys
from contextlib import suppress
from math import pi

import numpy as np
import pyglet

from qpwm.envs.miniworld_views import BOOTHS, FURNITURE, View

pyglet.options["headless"] = True  # before Miniworld opens its first window

from miniworld.entity import Box, Entity, MeshEnt  # noqa: E402
from miniworld.miniworld import MiniWorldEnv  # noqa: E402
from miniworld.params import DEFAULT_PARAMS  # noqa: E402

Colour = tuple[float, float, float]

_TOP = 0.7  # the height of all furniture, and of the curtains' hems
_REACH = 1.65  # from the hall's middle to the furniture's
_CURTAINS: list[Colour] = [(0.5, 0.7, 0.5), (0.5, 0.6, 0.7), (0.7, 0.7, 0.5), (0.7, 0.5, 0.7)]
_OBJECT = 0.6, 1.3, 0.8  # large enough to be seen from the lane in 64 x 64 pixels
# Furniture with no mesh, as boxes: (depth, height, width, sideways offset, height above the floor)
_PARTS: dict[str, tuple[Colour, list[tuple[float, ...]]]] = {
    "shelf": (
        (0.9, 0.8, 0.6),
        [(0.5, 0.05, 0.8, 0, z) for z in (0.05, 0.35, 0.65)]
        + [(0.5, _TOP, 0.05, y, 0) for y in (-0.4, 0.4)],
    ),
    "table": (
        (0.5, 0.3, 0.1),
        [(0.6, 0.08, 0.85, 0, 0.62)] + [(0.1, 0.62, 0.1, y, 0) for y in (-0.35, 0.35)],
    ),
    "cabinet": ((0.9, 0.9, 1.0), [(0.5, _TOP, 0.7, 0, 0)]),
}


class Scene(MiniWorldEnv):
    """The hall as a Miniworld environment, which serves only to draw views of it."""

    def __init__(self) -> None:
        params = DEFAULT_PARAMS.no_random()
        # Wide and set back, so that all four booths show from the lane.
        for name, value in {"cam_fov_y": 110, "cam_fwd_disp": -0.45, "cam_pitch": -12}.items():
            params.set(name, value)
        size = {"obs_width": 64, "obs_height": 64, "window_width": 64, "window_height": 64}
        super().__init__(params=params, **size)

    def draw(self, view: View) -> np.ndarray:
        """Place the camera and the furnishings as a view says, and render its frame."""
        self.shadow_window.switch_to()
        x, y, heading = view.pose
        self.agent.pos, self.agent.dir = np.array([x, 0, -y]), (heading + 1) * pi / 2
        self.entities = [self.agent, *_furnishings(view)]
        self._render_static()
        return self.render_obs()

    def _gen_world(self) -> None:
        """Build the empty hall, as Miniworld requires."""
        textures = {"floor_tex": "concrete", "wall_tex": "drywall", "ceil_tex": "drywall"}
        hall = self.add_rect_room(min_x=-2.1, max_x=2.1, min_z=-2.6, max_z=0.6, **textures)
        self.place_entity(self.agent, hall, pos=np.zeros(3), dir=0)


def _furnishings(view: View) -> list[Entity]:
    """List all that stands in the hall in a view: the lane, furniture, objects and curtains."""
    things = [_box((0.5, 0.5, 0.5), (0.1, 0.4, 1.1), x, -0.05, 0) for x in (-0.6, 0.6)]  # the lane
    for booth, piece, curtain in zip(BOOTHS, view.order, _CURTAINS, strict=True):
        side, y, _ = booth
        if FURNITURE[piece] == "desk":
            desk = MeshEnt("office_desk", height=0.5)
            desk.pos, desk.dir = np.array([side * _REACH, 0.2, -y]), side * pi / 2
            things.append(desk)
        else:
            colour, parts = _PARTS[FURNITURE[piece]]
            for part in parts:
                size, (sideways, above) = part[:3], part[3:]
                things.append(_box(colour, size, side * _REACH, y + sideways, above))
        on_top = {view.target: (1, 0, 0), view.decoy: (0, 0.2, 1), view.cover: (0.5, 0.5, 0.5)}
        if booth in on_top:
            things.append(_box(on_top[booth], _OBJECT, side * _REACH, y, _TOP))
        if view.curtains:
            things.append(_box(curtain, (0.02, 2, 1), side * 0.51, y, _TOP))
            for sideways in (-0.48, 0.48):
                things.append(_box(curtain, (1.6, 2, 0.02), side * 1.3, y + sideways, _TOP))
    return things


def _box(colour: Colour, size: tuple[float, ...], x: float, y: float, above: float) -> Box:
    """Make a coloured box at (x, y) in the hall, whose underside is so far `above` the floor."""
    box = Box("grey", size)
    box.pos, box.dir, box.color_vec = np.array([x, above, -y]), 0, np.array(colour)
    return box


if __name__ == "__main__":
    frames, sys.stdout = sys.stdout.buffer, sys.stderr  # Miniworld announces its multisampling
    scene = Scene()
    with suppress(EOFError):
        while True:
            pickle.dump(scene.draw(pickle.load(sys.stdin.buffer)), frames)
            frames.flush()
