"""The tasks. Each of the paper's is one module that defines `DOMAIN`, and one line here."""

from ctypes.util import find_library
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

from qpwm.errors import QpwmError, nearest

if TYPE_CHECKING:
    from qpwm.simulation.domain import ContinuousDomain, Domain

INSTALL_GL = "sudo apt-get install libegl1 libgl1 libgl1-mesa-dri libglu1-mesa"


class Entry(NamedTuple):
    """What must be known of a domain without importing it."""

    module: str
    environment: str
    horizon: int
    inference: Literal["exact", "particles", "vae"]  # "vae": particles with a learned likelihood
    needs_gl: bool = False
    finite: bool = True


SUITE = {
    "gridworld": Entry("gridworld", "GridWorld", 50, "exact"),
    "keybox": Entry("keybox", "KeyBox", 50, "exact"),
    "cartpole": Entry("cartpole", "CartPole", 200, "exact", finite=False),
    "visual-gridworld": Entry("visual_gridworld", "VisualGridWorld", 50, "vae"),
    "miniworld": Entry("miniworld", "MiniWorld", 100, "vae", needs_gl=True),
    "minigrid": Entry("minigrid", "MiniGrid", 100, "particles"),
}
LADDER = {f"border-{n}": Entry("border", f"Border{n}", 50, "exact") for n in (3, 6, 12)}
DOMAINS = SUITE | LADDER


def load_domain(name: str) -> "Domain | ContinuousDomain":
    if name not in DOMAINS:
        raise QpwmError(f"There is no domain '{name}'. {nearest(name, DOMAINS)}")
    module = import_module(f"{__name__}.{DOMAINS[name].module}")
    return module.RUNGS[name] if name in LADDER else module.DOMAIN


def has_gl() -> bool:
    return all(map(find_library, ("EGL", "GL", "GLU")))


def register_environments() -> None:
    import gymnasium

    for entry in SUITE.values():
        gymnasium.register(
            f"qpwm/{entry.environment}-v0",
            f"{__name__}.{entry.module}:{entry.environment}",
            max_episode_steps=entry.horizon,
        )
