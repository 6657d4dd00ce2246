"""A percentile bootstrap over few seeds is too narrow. This is the correction."""

from math import nan, sqrt

from scipy.special import ndtri, stdtrit

from qpwm.metrics.bootstrap import Interval


def widened(figure: Interval, seeds: int) -> Interval:
    """By Student's t over the normal quantile, and by the variance that resampling loses.

    Its shorter arm is first made half of the whole, since the skew of so few seeds may be chance.
    """
    factor = sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, 0.975) if seeds > 1 else nan
    factor, (middle, low, high) = float(factor / ndtri(0.975)), figure
    below, above = (factor * max(arm, (high - low) / 2) for arm in (middle - low, high - middle))
    return Interval(middle, middle - below, middle + above)
