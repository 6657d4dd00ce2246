"""IQD of anyone's latents over all pairs of histories, with an interval and the worst pairs."""

from typing import NamedTuple

import numpy as np

from qpwm.metrics.iqd import iqd

REPLICATES = 1000
MAX_HISTORIES = 5000  # all of whose pairs fit in memory


class Measured(NamedTuple):
    iqd: float
    scale: float
    latent: np.ndarray  # [H, H] distances, times the scale
    test: np.ndarray  # [H, H]


def measure(latents: np.ndarray, test: np.ndarray) -> Measured:
    """From one product, in double precision, of offsets: so the origin's place costs no digits."""
    offsets = np.subtract(latents, latents[0], dtype=float)
    unit = np.abs(offsets).max() or 1  # so that squares neither overflow nor vanish
    offsets /= unit
    gram = offsets @ offsets.T
    latent = np.sqrt((gram.diagonal() + gram.diagonal()[:, None] - 2 * gram).clip(0))
    test = test.astype(float)
    value, scale = iqd(latent.ravel(), test.ravel())  # flat, which spares the checks of a matrix
    return Measured(value, float(scale / unit), scale * latent, test)


def iqd_interval(measured: Measured) -> tuple[float, float]:
    """The middle 95% of IQDs on histories drawn with replacement."""
    n = len(measured.test)
    counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), REPLICATES)
    redrawn = resampled_iqd(measured.latent, measured.test, counts)
    low, high = np.quantile(redrawn[~np.isnan(redrawn)], [0.025, 0.975])
    return float(low), float(high)


def resampled_iqd(latent: np.ndarray, test: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """With history i drawn `counts[r, i]` times, each pair counts by the product of the two."""
    sides = (latent, test), (latent, latent), (test, test)
    zt, zz, tt = (((counts @ (a * b)) * counts).sum(1) for a, b in sides)
    with np.errstate(invalid="ignore"):  # NaN if no two drawn histories differ in their tests
        return np.sqrt(1 - (zt**2 / np.where(zz > 0, zz, 1) / tt).clip(max=1))


def worst_pairs(measured: Measured, count: int) -> list[tuple[int, int]]:
    """Where the test distance most exceeds the latent one. No history is listed twice."""
    shortfall = measured.test - measured.latent
    pairs: list[tuple[int, int]] = []
    while len(pairs) < count and shortfall.max() > 1e-6:
        pair = sorted(divmod(int(shortfall.argmax()), len(shortfall)))
        shortfall[pair] = shortfall[:, pair] = 0
        pairs.append((pair[0], pair[1]))
    return pairs
