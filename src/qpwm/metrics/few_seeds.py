"""A percentile bootstrap over few seeds is too narrow. This is the correction."""

from math import nan, sqrt

from scipy.special import ndtri, stdtrit

from qpwm.metrics.bootstrap import Interval


def widened(figure: Interval, seeds: int) -> Interval:
    """Widen a bootstrap interval to allow for how few seeds it was drawn from.

    The factor is Student's t over the normal quantile, corrected for the variance that resampling
    loses. The shorter arm is first made half of the whole, since the skew of so few seeds may be
    chance.
    """
    quantile = sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, 0.975) if seeds > 1 else nan
    factor = float(quantile / ndtri(0.975))
    middle, low, high = figure
    below, above = (factor * max(arm, (high - low) / 2) for arm in (middle - low, high - middle))
    return Interval(middle, middle - below, middle + above)
