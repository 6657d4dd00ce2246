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

    module: str  # in this package
    environment: str  # its class in that module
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
    """Import a built-in task's module, and give its definition."""
    if name not in ENVS:
        raise QpwmError(f"There is no domain '{name}'. {nearest(name, ENVS)}")
    module = import_module(f"{__name__}.{ENVS[name].module}")
    return module.RUNGS[name] if name in LADDER else module.DOMAIN


def fits_oracle(domain: str) -> bool:
    """Say whether a domain's oracle is a Monte Carlo fit, made with the `oracle` settings."""
    return domain in ENVS and not ENVS[domain].finite


def needs_gl(domain: str) -> bool:
    """Say whether a domain draws its frames with OpenGL."""
    return domain in ENVS and ENVS[domain].needs_gl


@cache
def has_gl() -> bool:
    """Say whether this machine has the OpenGL libraries that MiniWorld draws with."""
    try:
        return all(CDLL(f"lib{name}.so.1") for name in ("EGL", "GL", "GLU"))
    except OSError:
        return False


def environment_id(domain: str) -> str:
    """Give a built-in task's Gymnasium id."""
    return f"qpwm/{ENVS[domain].environment}-v0"


def register_environments() -> None:
    """Register the built-in tasks with Gymnasium, as `qpwm/NAME-v0`, without importing them."""
    import gymnasium

    for name, entry in ENVS.items():
        if name not in LADDER:
            gymnasium.register(
                environment_id(name),
                f"{__name__}.{entry.module}:{entry.environment}",
                max_episode_steps=entry.horizon,
            )


def uses_vae(domain: str) -> bool:
    """Say whether a domain's particle filter compares frames by the codes of a VAE."""
    return domain in ENVS and ENVS[domain].inference == "vae"


def codes(domain: str) -> list[str]:
    """List the store of VAE codes that a domain's particle filter reads, or nothing if none."""
    return ["codes"] if uses_vae(domain) else []
