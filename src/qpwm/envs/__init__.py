"""The built-in tasks. Each is one module that defines `DOMAIN`, and one line here."""

from ctypes import CDLL
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

from qpwm.errors import QpwmError, nearest

if TYPE_CHECKING:
    from qpwm.tasks.task import Definition

INSTALL_GL = "sudo apt-get install libegl1 libgl1 libgl1-mesa-dri libglu1-mesa"


class Entry(NamedTuple):
    """What must be known of a domain without importing it."""

    module: str
    environment: str
    horizon: int
    inference: Literal["exact", "particles", "vae"]  # "vae": particles with a learned likelihood
    needs_gl: bool = False
    finite: bool = True
    graded: str = "faint"  # its shift in severity.py


LADDER = {f"border-{n}": Entry("border", f"Border{n}", 50, "exact") for n in (3, 6, 12)}
ENVS = {
    "gridworld": Entry("gridworld", "GridWorld", 50, "exact"),
    "keybox": Entry("keybox", "KeyBox", 50, "exact"),
    "cartpole": Entry("cartpole", "CartPole", 200, "exact", finite=False, graded="heavy"),
    "visual-gridworld": Entry("visual_gridworld", "VisualGridWorld", 50, "vae"),
    "miniworld": Entry("miniworld", "MiniWorld", 100, "vae", needs_gl=True),
    "minigrid": Entry("minigrid", "MiniGrid", 100, "particles", graded="cluttered"),
    "ring": Entry("ring", "Ring", 50, "exact"),
    "visual-ring": Entry("visual_ring", "VisualRing", 50, "vae"),
    "position-cartpole": Entry(
        "cartpole.positions", "PositionCartPole", 200, "exact", finite=False, graded="heavy"
    ),
    **LADDER,
}
MANY_GOALS = *LADDER, "ring", "visual-ring"  # which train for `coverage.longer` times as long


def load_domain(name: str) -> "Definition":
    if name not in ENVS:
        raise QpwmError(f"There is no domain '{name}'. {nearest(name, ENVS)}")
    module = import_module(f"{__name__}.{ENVS[name].module}")
    return module.RUNGS[name] if name in LADDER else module.DOMAIN


def fits_oracle(domain: str) -> bool:
    """Whether its oracle is a Monte Carlo fit, made with the `oracle` settings."""
    return domain in ENVS and not ENVS[domain].finite


def needs_gl(domain: str) -> bool:
    return domain in ENVS and ENVS[domain].needs_gl


@cache
def has_gl() -> bool:
    try:
        return all(CDLL(f"lib{name}.so.1") for name in ("EGL", "GL", "GLU"))
    except OSError:
        return False


def register_environments() -> None:
    import gymnasium

    for entry in (entry for name, entry in ENVS.items() if name not in LADDER):
        gymnasium.register(
            f"qpwm/{entry.environment}-v0",
            f"{__name__}.{entry.module}:{entry.environment}",
            max_episode_steps=entry.horizon,
        )


def codes(domain: str) -> list[str]:
    """The store that gives its particle filter a likelihood, if it has one."""
    return ["codes"] * (domain in ENVS and ENVS[domain].inference == "vae")
