"""The rule that sets a figure of ours against a published one. docs/report.md states it."""

from collections.abc import Sequence
from math import copysign, isnan, nan
from typing import NamedTuple

from qpwm.metrics.bootstrap import Interval

AGREES, SMALLER, DISAGREES = "agrees", "same sign but smaller", "disagrees"
INCONCLUSIVE, NOT_TESTABLE = "inconclusive", "not testable"
FLOOR, CEILING = 0.05, 0.95
ROUNDING = 1e-9  # an end of an interval that is 0 but for this does not exclude 0


class Verdict(NamedTuple):
    word: str
    reason: str


_UNMEASURED = Verdict(INCONCLUSIVE, "there was nothing to measure")
_ONE_SEED = Verdict(INCONCLUSIVE, "one seed gives no interval")


def judge_difference(ours: Interval, published: float) -> Verdict:
    if isnan(ours.estimate) or isnan(ours.low):
        return _UNMEASURED if isnan(ours.estimate) else _ONE_SEED
    (estimate, low, high), half = _turned(ours, published), abs(published) / 2
    if low > ROUNDING:
        large = estimate >= half - ROUNDING
        return Verdict(AGREES, "at least half") if large else Verdict(SMALLER, "under half")
    if high < half - ROUNDING:
        return Verdict(DISAGREES, "the opposite sign" if high < -ROUNDING else "short of half")
    return Verdict(INCONCLUSIVE, "it could be 0, or half")


def judge_level(
    ours: Interval, published: float, allowance: float, trivial: float = nan
) -> Verdict:
    """`allowance` is how much worse ours may be, if no trivial predictor's score is known.

    It is negative where lower is worse.
    """
    if (trivial - published) * allowance <= 0:
        return Verdict(NOT_TESTABLE, f"a trivial predictor scores {trivial:.3g}")
    if isnan(ours.estimate):
        return _UNMEASURED
    limit = published + (allowance if isnan(trivial) else (trivial - published) / 4)
    excess, least, _ = _turned(Interval(*(one - limit for one in ours)), allowance)
    good, bad = ("at most", "above") if allowance > 0 else ("at least", "below")
    if excess <= ROUNDING:
        return Verdict(AGREES, f"{good} {limit:.3g}")
    if least > ROUNDING:
        return Verdict(DISAGREES, f"{bad} {limit:.3g}")
    return _ONE_SEED if isnan(least) else Verdict(INCONCLUSIVE, f"it could be {good} {limit:.3g}")


def at_an_extreme(sides: Sequence[float]) -> str:
    """Why two levels cannot differ, if they cannot."""
    if sides and max(sides) < FLOOR:
        return f"both sides are below {FLOOR}"
    return f"both sides are above {CEILING}" if sides and min(sides) > CEILING else ""


def first_rule(ours: Interval, published: float, allowance: float, sides: Sequence[float]) -> str:
    """The rule that was fixed before any result. It judges a difference by its sign alone."""
    if at_an_extreme(sides) or isnan(ours.estimate):
        return INCONCLUSIVE
    if allowance:
        return judge_level(Interval(*[ours.estimate] * 3), published, allowance).word
    _, low, high = _turned(ours, published)
    return AGREES if low > ROUNDING else DISAGREES if high < -ROUNDING else INCONCLUSIVE


def _turned(figure: Interval, direction: float) -> Interval:
    """So that the direction is up."""
    estimate, *ends = (copysign(1, direction) * one for one in figure)
    return Interval(estimate, *sorted(ends))
