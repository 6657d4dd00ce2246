"""How much of the responses a linear map can read from a latent."""

import numpy as np

# As shares of the mean variance along an axis. The largest all but predicts the mean.
PENALTIES = 10.0 ** np.arange(-6, 5)


def probe_r2(latents: np.ndarray, targets: np.ndarray) -> float:
    """Give the leave-one-out R^2 of ridge regression from [H, Z] to [H, D], at its best penalty.

    Each axis of the latent is standardised. Errors are pooled over the targets, so one that hardly
    varies hardly counts. Noise scores about 0.
    """
    n, y = len(latents), targets - targets.mean(0)
    x = standardised(latents)
    variances, axes = _principal_axes(x)
    projections, errors = axes.T @ y, []
    for penalty in n * PENALTIES:
        shrinkage = variances / (variances + penalty)
        leverage = 1 / n + np.square(axes) @ shrinkage
        residuals = (y - axes @ (shrinkage[:, None] * projections)) / (1 - leverage)[:, None]
        errors.append(np.square(residuals).sum())
    return float(1 - min(errors) / np.square(y).sum())


def standardised(latents: np.ndarray) -> np.ndarray:
    """Scale each axis of the latents to mean 0 and variance 1, dropping those that never vary."""
    offsets = latents - latents[0]
    extents = np.abs(offsets).max(0)
    x = offsets[:, extents > 0] / extents[extents > 0]  # so that no square overflows or vanishes
    return (x - x.mean(0)) / x.std(0)


def _principal_axes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give x's squared singular values and left singular vectors, from its smaller Gram matrix."""
    wide = x.shape[1] > len(x)
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    nonzero = values > 1e-12 * values.max(initial=0)
    values, vectors = values[nonzero], vectors[:, nonzero]
    return values, vectors if wide else x @ vectors / np.sqrt(values)
