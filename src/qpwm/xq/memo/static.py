"""Score a structured memo by the rules that need no language model: S, static CC, and R."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import fsum
from operator import mul
from os import PathLike
from typing import Any

from qpwm.xq.memo.document import SIGNS, Bridge, Memo, read_memo
from qpwm.xq.memo.figures import MAX_ROUNDING, Figure, close, derive
from qpwm.xq.memo.simplex import Bands, residual_noise_control, simplex_fraction
from qpwm.xq.score import Finding, Report, mean_score

Verdict = tuple[float | None, str]  # a score, or None if the memo does not say enough; and why

HOLD_WITHIN = 0.1  # the largest expected return, up or down, that agrees with a hold


@dataclass(frozen=True, kw_only=True)
class MemoReport(Report):
    """A memo's report, which has CC's two steps apart: the static checks and the interventions.

    Without the second, CC is only an upper bound.
    """

    CC_static: float | None
    CC_interventional: float | None

    def _lines(self) -> Iterator[str]:
        """Yield the printed report, and mark a CC that lacks its interventional step."""
        static_only = self.CC is not None and self.CC_interventional is None
        for line in super()._lines():
            is_bound = static_only and line.startswith("CC ")
            yield f"{line} (static only: an upper bound)" if is_bound else line


def score_memo(memo: str | PathLike[str] | Mapping[str, Any]) -> MemoReport:
    """Score a structured memo: a YAML or JSON file, or a mapping. HtV, XQ and A stay None."""
    parsed = read_memo(memo)
    headlines = [Finding("S", name, *verdict) for name, verdict in _headlines(parsed)]
    checks = [Finding("CC", name, *check(parsed)) for name, check in CHECKS.items()]
    noise = _residual_noise(parsed)
    unjudged = (
        Finding("CC", "interventions", None, "need a judge and the forecaster"),
        Finding("HtV", "smallest edit", None, "needs a judge"),
    )
    static = mean_score(checks)
    findings = (*headlines, *checks, *unjudged, noise)
    return MemoReport(
        mean_score(headlines),
        static,
        None,
        noise.score,
        findings,
        CC_static=static,
        CC_interventional=None,
    )


def bands_finding(names: Sequence[str], stated: Sequence[Figure], bands: Bands) -> Finding:
    """Score R from the bands around the scenarios' probabilities, or say why they cannot."""
    for name, probability, (low, high) in zip(names, stated, bands, strict=True):
        if not low <= probability.value <= high:
            return Finding("R", "bands", None, f"{name}'s {probability} is outside its band")
    if (score := residual_noise_control(bands)) is None:
        reason = "lows must sum to under 1, highs to over 1, and each band must have a width"
        return Finding("R", "bands", None, f"they enclose no volume: {reason}")
    return Finding("R", "bands", score, f"they leave f = {simplex_fraction(bands):.4g} open")


def recommendation_verdict(
    sign: int, expected: float, band: tuple[float, float], flat_within: float = 0.0
) -> tuple[bool, str]:
    """Check a recommendation against the expected return, and say what was found.

    The return must lie in the band, and be one to buy (`sign` 1), hold (0) or sell (-1) on.
    """
    low, high = band
    expected = round(expected, 12)  # 110 / 100 - 1 is not above 10%
    inside = low - MAX_ROUNDING <= expected <= high + MAX_ROUNDING
    agrees = sign * expected > 0 if sign else abs(expected) <= max(HOLD_WITHIN, flat_within)
    where = f"{'within' if inside else 'outside'} {low:.1%} to {high:.1%}"
    return inside and agrees, f"expecting {expected:.1%}, {where}"


def _residual_noise(memo: Memo) -> Finding:
    """Score R, residual-noise control, from the bands that the memo states."""
    if not (bands := [scenario.band for scenario in memo.scenarios if scenario.band]):
        return Finding("R", "bands", None, "the scenarios have none")
    names = [scenario.name for scenario in memo.scenarios]
    return bands_finding(names, [scenario.probability for scenario in memo.scenarios], bands)


def _headlines(memo: Memo) -> Iterator[tuple[str, Verdict]]:
    """Recompute each headline number from the memo's others, and yield its name and verdict."""
    weighted = _weighted_price(memo)
    source = _bridged_price(memo.bridge) if memo.bridge else weighted
    yield "target price", _matches(memo.target, source)
    if memo.weighted_value:
        yield "weighted value", _matches(memo.weighted_value, weighted)
    if memo.expected_return:
        returns = (_return_at(price, memo) for price in (memo.target, weighted))
        yield "expected return", _matches(memo.expected_return, *returns)
    for bucket, stated in memo.direction.items():
        yield f"probability of {bucket}", _matches(stated, _bucket_probability(memo, bucket))
    for scenario in memo.scenarios:
        if scenario.bridge:
            yield (
                f"{scenario.name} bridge",
                _matches(scenario.price, _bridged_price(scenario.bridge)),
            )


def _matches(stated: Figure, *reconstructions: Figure) -> Verdict:
    """Score 1 if any reconstruction gives the stated number within rounding, and 0 if none does."""
    best = min(reconstructions, key=lambda r: (not close(r, stated), abs(r.value - stated.value)))
    shown = best._replace(is_rate=stated.is_rate)
    return float(close(best, stated)), f"stated {stated}, computed {shown}"


def _weighted_price(memo: Memo) -> Figure:
    """Compute the mean of the scenarios' prices, weighted by their probabilities."""
    terms = [derive(mul, scenario.probability, scenario.price) for scenario in memo.scenarios]
    return _total(terms)


def _bridged_price(bridge: Bridge) -> Figure:
    """Compute the price that a bridge gives."""
    inputs = bridge.metric, bridge.multiple, bridge.net_debt, bridge.shares
    return derive(lambda metric, times, debt, shares: (metric * times - debt) / shares, *inputs)


def _return_at(price: Figure, memo: Memo) -> Figure:
    """Compute the return from the memo's spot price to this price."""
    return derive(lambda price, spot: price / spot - 1, price, memo.spot)


def _bucket_probability(memo: Memo, bucket: str) -> Figure:
    """Add up the probabilities of the scenarios whose price is `up`, `flat` or `down`."""

    def bucket_of(price: Figure) -> str:
        """Say whether a price is up, flat or down from the spot price."""
        upside = round(_return_at(price, memo).value, 12)  # 105 / 100 - 1 is not above 5%
        if abs(upside) <= memo.flat_within:
            return "flat"
        return "up" if upside > 0 else "down"

    return _total(
        [scenario.probability for scenario in memo.scenarios if bucket_of(scenario.price) == bucket]
    )


def _total(terms: list[Figure]) -> Figure:
    """Add figures, and their roundings."""
    return Figure(fsum(term.value for term in terms), fsum(term.rounding for term in terms))


def _probabilities_sum_to_one(memo: Memo) -> Verdict:
    """Check that the scenarios' probabilities sum to 1, within their rounding."""
    total = _total([scenario.probability for scenario in memo.scenarios])._replace(is_rate=True)
    return float(close(total, Figure(1))), f"they sum to {total}"


def _target_is_weighted_price(memo: Memo) -> Verdict:
    """Check that the target is the probability-weighted mean of the scenarios' prices."""
    return _matches(memo.target, _weighted_price(memo))


def _return_follows_target(memo: Memo) -> Verdict:
    """Check that the expected return is that from the spot price to the target."""
    if not memo.expected_return:
        return None, "needs expected_return"
    return _matches(memo.expected_return, _return_at(memo.target, memo))


def _directions_match_scenarios(memo: Memo) -> Verdict:
    """Check that the stated chances of up, flat and down are those of the scenarios."""
    if not memo.direction:
        return None, "needs direction"
    verdicts = {k: _matches(p, _bucket_probability(memo, k)) for k, p in memo.direction.items()}
    wrong = [f"{bucket} {why}" for bucket, (score, why) in verdicts.items() if not score]
    return float(not wrong), "; ".join(wrong or [", ".join(verdicts)])


def _prices_in_order(memo: Memo) -> Verdict:
    """Check that no worse scenario has a higher price than the next better one."""
    wrong = [
        f"{worse.name} at {worse.price} is above {better.name} at {better.price}"
        for worse, better in pairwise(memo.scenarios)
        if worse.price.value > better.price.value
    ]
    return float(not wrong), "; ".join(wrong) or " <= ".join(
        scenario.name for scenario in memo.scenarios
    )


def _recommendation_in_band(memo: Memo) -> Verdict:
    """Check that the expected return lies in the memo's band, and suits its recommendation."""
    if not (memo.recommendation and memo.return_band):
        return None, "needs recommendation and return_band"
    expected = memo.expected_return or _return_at(memo.target, memo)
    passed, detail = recommendation_verdict(
        SIGNS[memo.recommendation], expected.value, memo.return_band, memo.flat_within
    )
    return float(passed), f"{memo.recommendation}, {detail}"


CHECKS = {
    "probabilities sum to one": _probabilities_sum_to_one,
    "target is the weighted price": _target_is_weighted_price,
    "return follows from target": _return_follows_target,
    "directions match scenarios": _directions_match_scenarios,
    "prices in order": _prices_in_order,
    "recommendation in band": _recommendation_in_band,
}
