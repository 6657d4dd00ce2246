"""Does a small test distance mean a small gap in optimal values? (Definition 3, Equation 9)"""

from typing import NamedTuple

import numpy as np

TEST_THRESHOLDS, VALUE_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3), (0.1, 0.2, 0.5, 1.0)
MAX_RESIDUAL = 0.01  # of an oracle that has converged, as a share of the range of Q*
PRIMARY = 0.1, 0.2  # the test and value thresholds of the headline miss rate
BINS, QUANTILE = 100, 0.95


class Misses(NamedTuple):
    """How often pairs that are close in test distance are far apart in value."""

    rate: float  # NaN if no pair is close
    close: int  # pairs within the test threshold


def sample_pairs(n: int, count: int, key: int) -> np.ndarray:
    """Draw pairs [count, 2] of two different rows below `n`, uniformly and with replacement."""
    first, offset = np.random.default_rng(key).integers([0, 1], n, (count, 2)).T
    return np.column_stack([first, (first + offset) % n])


def value_gaps(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Give each pair's largest difference in any action's value, from `values` [rows, A]."""
    return np.abs(values[pairs[:, 0]] - values[pairs[:, 1]]).max(1)


def miss_rate(distances: np.ndarray, gaps: np.ndarray, delta_t: float, delta_q: float) -> Misses:
    """Give the share of the pairs closer than `delta_t` whose gap in value exceeds `delta_q`."""
    close = gaps[distances < delta_t]
    return Misses(float(np.mean(close > delta_q)) if len(close) else np.nan, len(close))


def envelope(distances: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Trace how large the gap in value gets at each test distance, in bins of equally many pairs.

    It gives [3, bins]: each bin's median distance, the 95th percentile of its gaps, and its size.
    """
    bins = np.array_split(np.argsort(distances, kind="stable"), min(BINS, len(distances)))
    medians = [np.median(distances[pairs]) for pairs in bins]
    high_gaps = [np.quantile(gaps[pairs], QUANTILE) for pairs in bins]
    return np.array([medians, high_gaps, [len(pairs) for pairs in bins]])


def envelope_slope(distances: np.ndarray, gaps: np.ndarray) -> float:
    """Fit a line through the origin to the envelope, weighted by bin size, and give its slope."""
    x, y, sizes = envelope(distances, gaps)
    return float((sizes * x * y).sum() / (sizes * x * x).sum()) if x.any() else np.nan


def high_range_rows(values: np.ndarray) -> np.ndarray:
    """Find the rows where the action matters most: the top quartile by best minus worst value.

    Ties are included, and scaling the values changes nothing.
    """
    ranges = np.ptp(values, axis=1)
    return np.flatnonzero(ranges >= np.quantile(ranges, 0.75))
