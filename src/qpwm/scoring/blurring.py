"""Blur a latent, so that a trace which is too faint for any policy to use does not count."""

import numpy as np
from scipy.linalg import lstsq

from qpwm.scoring.readout import context_kernels, held_out, principal_axes

BLUR = 0.15  # of the spread of what a latent holds beyond the last observation and the clock
MEASURED = 600  # histories on which that spread is measured
_PENALTY = 0.01  # with which the present is taken out of a latent
_OUTLYING = 0.005  # the share of the values at each end that cannot widen the spread
_ROUNDING = 1e-6  # a spread this far below the latent's own is none


def blurred(
    latents: np.ndarray, last: np.ndarray, clock: np.ndarray, episodes: np.ndarray
) -> np.ndarray:
    """Give latents [H, Z] on their principal axes, with noise that hides a faint trace.

    The noise is measured against what a latent holds beyond the last observation and the clock.
    So a velocity counts, however small beside the position, and a cue that has faded does not.
    A latent that holds nothing beyond them keeps no axis. The other arguments are needed for the
    first `MEASURED` histories alone.
    """
    centred = latents - latents.mean(0)
    if not (extent := np.abs(centred).max()):
        return centred[:, :0]
    axes = principal_axes(centred / extent)
    spread = _spread_beyond(*(part[:MEASURED] for part in (axes, last, clock, episodes)))
    if spread <= _ROUNDING * axes[:, 0].std():
        return axes[:, :0]
    axes = axes[:, axes.std(0) > BLUR * spread / 2]
    return axes + np.random.default_rng(0).normal(0, BLUR * spread, axes.shape[::-1]).T


def _spread_beyond(
    axes: np.ndarray, last: np.ndarray, clock: np.ndarray, episodes: np.ndarray
) -> float:
    """Give the widest spread of what the present does not predict of a latent's axes [H, Z].

    A linear fit goes first, since it is exact, however loudly the latent repeats the observation.
    """
    present = np.c_[last, clock].astype(float)
    present = principal_axes(present - present.mean(0), len(axes) // 4 + 1)
    rest = axes - axes.mean(0)
    if present.size:
        rest -= present @ lstsq(present, rest)[0]
    rest = rest.clip(*np.quantile(rest, [_OUTLYING, 1 - _OUTLYING], axis=0))
    gram, folds = context_kernels(last, clock)["both"], np.unique(episodes, return_inverse=True)[1]
    rest -= held_out(gram / _PENALTY, rest, folds % 3)
    widest = principal_axes(rest - rest.mean(0), 1)
    return float(widest.std()) if widest.size else 0.0
