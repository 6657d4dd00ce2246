"""The tasks. Each is one module that defines `DOMAIN`, and one line here."""

from importlib import import_module
from typing import TYPE_CHECKING

from qpwm.errors import QpwmError, nearest

if TYPE_CHECKING:
    from qpwm.simulation.domain import Domain

# name: (module, environment class, horizon)
DOMAINS = {
    "gridworld": ("qpwm.domains.gridworld", "GridWorld", 50),
}


def load_domain(name: str) -> "Domain":
    if name not in DOMAINS:
        raise QpwmError(f"There is no domain '{name}'. {nearest(name, DOMAINS)}")
    return import_module(DOMAINS[name][0]).DOMAIN


def register_environments() -> None:
    import gymnasium

    for module, environment, horizon in DOMAINS.values():
        gymnasium.register(
            f"qpwm/{environment}-v0", f"{module}:{environment}", max_episode_steps=horizon
        )
