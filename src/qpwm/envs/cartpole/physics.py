"""CartPole's equations of motion, for arrays and for the compiled kernels alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

GRAVITY, CART_MASS, HALF_LENGTH, FORCE, TICK = 9.8, 1.0, 0.5, 10.0, 0.02
MAX_POSITION, MAX_ANGLE = 2.4, 12 * np.pi / 180
VELOCITY_NOISE = 0.02  # without it one step would give the mass away; with it that takes about 20


def equations(number: type) -> Callable[..., tuple[Any, Any]]:
    """Make the function that gives the accelerations, with constants of the type `number`.

    With `float32`, a compiled kernel stays in single precision.
    """
    gravity, length, inertia = map(number, (GRAVITY, HALF_LENGTH, 4 / 3))

    def accelerations(
        thrust: Any, share: Any, whirl: Any, upright: Any, sin: Any, cos: Any
    ) -> tuple[Any, Any]:
        """Give the cart's acceleration and the pole's angular acceleration.

        `thrust` is the force over the total mass, and `share` the pole's share of that mass.
        `whirl` is share x spin^2, and `upright` share x cos^2. Each caller must keep the order in
        which it rounds these: while balancing, a change in the last digit makes another episode.
        """
        push = thrust + whirl * length * sin
        turning = (gravity * sin - cos * push) / (length * (inertia - upright))
        return push - share * length * turning * cos, turning

    return accelerations
