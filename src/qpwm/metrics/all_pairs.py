"""IQD of anyone's latents over all pairs of histories, with an interval and the worst pairs."""

from typing import NamedTuple

import numpy as np

from qpwm.metrics.iqd import iqd

REPLICATES = 1000
MAX_HISTORIES = 5000  # all of whose pairs fit in memory


class Measured(NamedTuple):
    """The IQD of some latents over all pairs of histories, with the two matrices it compares."""

    iqd: float
    scale: float
    latent: np.ndarray  # [H, H] distances, times the scale
    test: np.ndarray  # [H, H]


def measure(latents: np.ndarray, test: np.ndarray) -> Measured:
    """Measure the IQD of latents [H, Z] against test distances [H, H], over all pairs.

    Latent distances come from one product, in double precision, of offsets from the first latent.
    So latents far from the origin lose no digits.
    """
    offsets = np.subtract(latents, latents[0], dtype=float)
    unit = np.abs(offsets).max() or 1  # so that squares neither overflow nor vanish
    offsets /= unit
    gram = offsets @ offsets.T
    latent = np.sqrt((gram.diagonal() + gram.diagonal()[:, None] - 2 * gram).clip(0))
    test = test.astype(float)
    value, scale = iqd(latent.ravel(), test.ravel())  # flat, which spares the checks of a matrix
    return Measured(value, float(scale / unit), scale * latent, test)


def iqd_interval(measured: Measured) -> tuple[float, float]:
    """Give a 95% bootstrap interval of the IQD, from histories drawn with replacement."""
    n = len(measured.test)
    counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), REPLICATES)
    redrawn = resampled_iqd(measured.latent, measured.test, counts)
    low, high = np.quantile(redrawn[~np.isnan(redrawn)], [0.025, 0.975])
    return float(low), float(high)


def resampled_iqd(latent: np.ndarray, test: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Give the IQD of each bootstrap replicate r, which draws history i `counts[r, i]` times."""

    def sum_over_pairs(matrix: np.ndarray) -> np.ndarray:
        """Sum a matrix for each replicate, counting a pair by the product of its two counts."""
        return ((counts @ matrix) * counts).sum(1)

    cross = sum_over_pairs(latent * test)
    latent_square, test_square = sum_over_pairs(latent * latent), sum_over_pairs(test * test)
    with np.errstate(invalid="ignore"):  # NaN if no two drawn histories differ in their tests
        explained = cross**2 / np.where(latent_square > 0, latent_square, 1) / test_square
        return np.sqrt(1 - explained.clip(max=1))


def worst_pairs(measured: Measured, count: int) -> list[tuple[int, int]]:
    """List the pairs of histories whose test distance most exceeds their latent distance.

    No history is listed twice.
    """
    shortfall = measured.test - measured.latent
    pairs: list[tuple[int, int]] = []
    while len(pairs) < count and shortfall.max() > 1e-6:
        pair = sorted(divmod(int(shortfall.argmax()), len(shortfall)))
        shortfall[pair] = shortfall[:, pair] = 0
        pairs.append((pair[0], pair[1]))
    return pairs
