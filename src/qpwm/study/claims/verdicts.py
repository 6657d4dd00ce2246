"""The rule that sets a figure of ours against a published one. docs/report.md states it."""

from collections.abc import Sequence
from math import copysign, isnan, nan
from typing import NamedTuple

from qpwm.metrics.bootstrap import Interval

AGREES, SMALLER, DISAGREES = "agrees", "same sign but smaller", "disagrees"
INCONCLUSIVE, NOT_TESTABLE = "inconclusive", "not testable"
NO_MODEL = "no model"  # in place of a verdict at other KL weights, for a claim about the tests
FLOOR, CEILING = 0.05, 0.95
ROUNDING = 1e-9  # an end of an interval that is 0 but for this does not exclude 0


class Verdict(NamedTuple):
    """The judgement on one claim, in a word, and the reason for it."""

    word: str
    reason: str


_UNMEASURED = Verdict(INCONCLUSIVE, "there was nothing to measure")
_ONE_SEED = Verdict(INCONCLUSIVE, "one seed gives no interval")


def judge_difference(ours: Interval, published: float) -> Verdict:
    """Judge our difference by whether it has the published one's sign, and half of its size."""
    if isnan(ours.estimate) or isnan(ours.low):
        return _UNMEASURED if isnan(ours.estimate) else _ONE_SEED
    estimate, low, high = _facing_up(ours, published)
    half = abs(published) / 2
    if low > ROUNDING:
        large = estimate >= half - ROUNDING
        return Verdict(AGREES, "at least half") if large else Verdict(SMALLER, "under half")
    if high < half - ROUNDING:
        return Verdict(DISAGREES, "the opposite sign" if high < -ROUNDING else "short of half")
    return Verdict(INCONCLUSIVE, "it could be 0, or half")


def judge_level(
    ours: Interval, published: float, allowance: float, trivial: float = nan
) -> Verdict:
    """Judge whether our level is nearly as good as the published one.

    Ours may be worse by a quarter of the way to the `trivial` predictor's score. If that is
    unknown, it may be worse by `allowance`, which is negative where lower is worse.
    """
    if (trivial - published) * allowance <= 0:
        return Verdict(NOT_TESTABLE, f"a trivial predictor scores {trivial:.3g}")
    if isnan(ours.estimate):
        return _UNMEASURED
    limit = published + (allowance if isnan(trivial) else (trivial - published) / 4)
    excess, least, _ = _facing_up(Interval(*(value - limit for value in ours)), allowance)
    good, bad = ("at most", "above") if allowance > 0 else ("at least", "below")
    if excess <= ROUNDING:
        return Verdict(AGREES, f"{good} {limit:.3g}")
    if least > ROUNDING:
        return Verdict(DISAGREES, f"{bad} {limit:.3g}")
    return _ONE_SEED if isnan(least) else Verdict(INCONCLUSIVE, f"it could be {good} {limit:.3g}")


def at_an_extreme(sides: Sequence[float]) -> str:
    """Say that two levels are both on the floor or both at the ceiling, or else return ""."""
    if sides and max(sides) < FLOOR:
        return f"both sides are below {FLOOR}"
    return f"both sides are above {CEILING}" if sides and min(sides) > CEILING else ""


def first_rule(ours: Interval, published: float, allowance: float, sides: Sequence[float]) -> str:
    """Give the verdict of the rule that was fixed before any result was seen.

    That rule judges a difference by its sign alone, and a level by its estimate alone.
    """
    if at_an_extreme(sides) or isnan(ours.estimate):
        return INCONCLUSIVE
    if allowance:
        return judge_level(Interval(*[ours.estimate] * 3), published, allowance).word
    _, low, high = _facing_up(ours, published)
    return AGREES if low > ROUNDING else DISAGREES if high < -ROUNDING else INCONCLUSIVE


def _facing_up(figure: Interval, direction: float) -> Interval:
    """Mirror a figure if `direction` is negative, so that larger always means that direction."""
    estimate, *ends = (copysign(1, direction) * value for value in figure)
    return Interval(estimate, *sorted(ends))
