"""CartPole without its velocities, so that balancing needs memory.

It starts at rest, and shows the positions halfway through each tick. A history then gives the
state exactly, so the filter, the tests and the reference policies are CartPole's own. At a tick's
end they would show so much of the velocity that a rule without memory could balance the pole.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from qpwm.envs.cartpole import CartPole, CartPoleDynamics, cartpole_domain
from qpwm.envs.cartpole.physics import TICK


class PositionDynamics(CartPoleDynamics):
    """CartPole's equations, with a start at rest and only the positions on show."""

    def start(self, uniforms: np.ndarray) -> np.ndarray:
        """Turn uniform numbers [n, 4] into start states whose velocities are 0."""
        return super().start(uniforms) * [1, 0, 1, 0]

    def shown(self, x: np.ndarray) -> np.ndarray:
        """Give the cart's position and the pole's angle as they will be half a tick later."""
        return x[..., ::2] + TICK / 2 * x[..., 1::2]

    def recovered(self, seen: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        """Work out each state, with its velocities, from its observation and the state before."""
        positions = seen if before is None else before[:, ::2] + TICK * before[:, 1::2]
        return np.stack([positions, (seen - positions) * 2 / TICK], axis=-1).reshape(-1, 4)


DYNAMICS = PositionDynamics()


class PositionCartPole(CartPole):
    """CartPole that observes only (x, angle), so that velocities must be inferred."""

    def __init__(self, split: str = "id", render_mode: str | None = None) -> None:
        super().__init__(split, render_mode)
        limits = self.observation_space.high[::2]  # type: ignore[attr-defined]
        self.observation_space = Box(-limits, limits)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode at rest, and give its positions."""
        seen, info = super().reset(seed=seed, options=options)
        self.state = np.asarray(self.state) * [1, 0, 1, 0]
        return seen[::2].copy(), info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take a step of CartPole, and observe only its positions."""
        _, reward, failed, truncated, info = super().step(action)
        seen = DYNAMICS.shown(np.asarray(self.state)).astype(np.float32)
        return seen, reward, failed, truncated, info


DOMAIN = cartpole_domain(PositionCartPole, "cartpole.positions", bound=None)
