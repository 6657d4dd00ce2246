"""The rule that sets a figure of ours against a published one. docs/report.md states it."""

from collections.abc import Sequence
from math import isnan
from typing import NamedTuple

from qpwm.metrics.bootstrap import Interval

AGREES, DISAGREES, INCONCLUSIVE = "agrees", "disagrees", "inconclusive"
FLOOR, CEILING = 0.05, 0.95
_ROUNDING = 1e-9  # an end of an interval that is 0 but for this does not exclude 0


class Verdict(NamedTuple):
    word: str
    reason: str


def judge_difference(ours: Interval, published: float, sides: Sequence[float] = ()) -> Verdict:
    """`sides` are the two levels of ours whose difference it is."""
    if blocked := _blocked(ours.estimate, sides):
        return blocked
    if isnan(ours.low):
        return Verdict(INCONCLUSIVE, "one seed gives no interval")
    if ours.low <= _ROUNDING and ours.high >= -_ROUNDING:
        return Verdict(INCONCLUSIVE, "the interval holds 0")
    if (ours.low > 0) == (published > 0):
        return Verdict(AGREES, "the same sign")
    return Verdict(DISAGREES, "the opposite sign")


def judge_level(
    ours: float, published: float, allowance: float, sides: Sequence[float] = ()
) -> Verdict:
    """`allowance` is how much worse ours may be: negative where lower is worse."""
    if blocked := _blocked(ours, sides):
        return blocked
    limit, at_most = published + allowance, allowance > 0
    if (ours - limit if at_most else limit - ours) <= _ROUNDING:
        return Verdict(AGREES, f"{'at most' if at_most else 'at least'} {limit:.3g}")
    return Verdict(DISAGREES, f"{'above' if at_most else 'below'} {limit:.3g}")


def _blocked(ours: float, sides: Sequence[float]) -> Verdict | None:
    if sides and max(sides) < FLOOR:
        return Verdict(INCONCLUSIVE, f"both sides are below {FLOOR}")
    if sides and min(sides) > CEILING:
        return Verdict(INCONCLUSIVE, f"both sides are above {CEILING}")
    return Verdict(INCONCLUSIVE, "there was nothing to measure") if isnan(ours) else None
