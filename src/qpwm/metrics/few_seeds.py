"""A percentile bootstrap over few seeds is too narrow. This is the correction."""

from math import nan, sqrt

from scipy.special import ndtri, stdtrit

from qpwm.metrics.bootstrap import Interval


def widened(figure: Interval, seeds: int) -> Interval:
    """By Student's t over the normal quantile, and by the variance that resampling loses."""
    factor = sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, 0.975) if seeds > 1 else nan
    factor, (middle, low, high) = float(factor / ndtri(0.975)), figure
    return Interval(middle, middle + factor * (low - middle), middle + factor * (high - middle))
