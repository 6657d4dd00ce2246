"""Does a small test distance mean a small gap in optimal values? (Definition 3, Equation 9)"""

from typing import NamedTuple

import numpy as np

TEST_THRESHOLDS, VALUE_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3), (0.1, 0.2, 0.5, 1.0)
PRIMARY = 0.1, 0.2
BINS, QUANTILE = 100, 0.95


class Misses(NamedTuple):
    rate: float  # NaN if no pair is close
    close: int  # pairs within the test threshold


def sample_pairs(n: int, count: int, key: int) -> np.ndarray:
    """[count, 2] of two different rows, uniformly and with replacement."""
    first, offset = np.random.default_rng(key).integers([0, 1], n, (count, 2)).T
    return np.column_stack([first, (first + offset) % n])


def value_gaps(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.abs(values[pairs[:, 0]] - values[pairs[:, 1]]).max(1)


def miss_rate(distances: np.ndarray, gaps: np.ndarray, delta_t: float, delta_q: float) -> Misses:
    close = gaps[distances < delta_t]
    return Misses(float(np.mean(close > delta_q)) if len(close) else np.nan, len(close))


def envelope(distances: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """[3, bins] of equal count: the median distance, the 95th percentile of the gap, the size."""
    bins = np.array_split(np.argsort(distances, kind="stable"), min(BINS, len(distances)))
    return np.array(
        [(np.median(distances[b]), np.quantile(gaps[b], QUANTILE), len(b)) for b in bins]
    ).T


def envelope_slope(distances: np.ndarray, gaps: np.ndarray) -> float:
    """Through the origin, weighted by the bins' sizes."""
    x, y, sizes = envelope(distances, gaps)
    return float((sizes * x * y).sum() / (sizes * x * x).sum()) if x.any() else np.nan


def high_range_rows(values: np.ndarray) -> np.ndarray:
    """The top quartile by best minus worst action value, with ties. Scaling Q changes nothing."""
    ranges = np.ptp(values, axis=1)
    return np.flatnonzero(ranges >= np.quantile(ranges, 0.75))
