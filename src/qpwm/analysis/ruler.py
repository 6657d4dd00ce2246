"""IQD of anyone's latents over all pairs of histories, with an interval and the worst pairs."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from qpwm.analysis.bootstrap import Interval
from qpwm.analysis.distortion import iqd

REPLICATES = 1000
MAX_HISTORIES = 5000  # all of whose pairs fit in memory


class Measured(NamedTuple):
    iqd: Interval
    scale: float
    latent: np.ndarray  # [H, H] distances, times the scale
    test: np.ndarray  # [H, H]


def measure(latents: np.ndarray, test: np.ndarray, replicates: int = REPLICATES) -> Measured:
    unit = np.abs(latents).max() or 1  # so that squares neither overflow nor vanish
    latent, test = squareform(pdist(latents / unit)), test.astype(float)
    value, scale = iqd(latent, test)
    n = len(latents)
    counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), replicates)
    redrawn = resampled_iqd(latent, test, counts)
    low, high = np.quantile(redrawn[~np.isnan(redrawn)], [0.025, 0.975])
    return Measured(Interval(value, float(low), float(high)), scale / unit, scale * latent, test)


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
