"""A percentile bootstrap over few seeds is too narrow. This is the correction."""

from math import nan, sqrt

from scipy.special import ndtri, stdtrit

from qpwm.metrics.bootstrap import Interval


def widened(figure: Interval, seeds: int) -> Interval:
    """By Student's t over the normal quantile, and by the variance that resampling loses.

    It is centred, since the skew of so few seeds is mostly chance.
    """
    factor = sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, 0.975) if seeds > 1 else nan
    half = float(factor / ndtri(0.975)) * (figure.high - figure.low) / 2
    return Interval(figure.estimate, figure.estimate - half, figure.estimate + half)
