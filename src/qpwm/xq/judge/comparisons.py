"""Admit or refuse the judge's comparisons, and count them towards S and the static CC.

A headline passes if any comparison for it does, and a check if all do. The first comparison for a
headline fixes its stated number. That number may be its own operand only where the memo has it
twice and it ties with an input: a target equal to a scenario's price, a direction's probability
equal to one scenario's, or a price equal to its multiple.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import fsum, isclose

from qpwm.errors import QpwmError
from qpwm.xq.judge import tools
from qpwm.xq.judge.arithmetic import numbers_in
from qpwm.xq.judge.evidence import StatedNumbers
from qpwm.xq.memo.document import SIGNS
from qpwm.xq.memo.figures import Figure, close
from qpwm.xq.memo.static import recommendation_verdict
from qpwm.xq.score import Finding

SUM, _WEIGHTED = "probabilities sum to one", "target is the weighted price"
_ORDER, _SIGN = "prices in order", "recommendation in band"
_DIRECTION, _DIRECTIONS = "direction probability", "directions match scenarios"


@dataclass
class ScenarioGrid:
    """The prices and probabilities of the memo's scenarios, from the worst to the best."""

    prices: dict[str, Figure] = field(default_factory=dict)
    probabilities: dict[str, Figure] = field(default_factory=dict)  # of all, or of none

    @property
    def values(self) -> list[float]:
        """The scenarios' prices as plain numbers, from the worst scenario to the best."""
        return [price.value for price in self.prices.values()]

    @property
    def weighted(self) -> float:
        """The mean of the scenarios' prices, weighted by their probabilities."""
        return fsum(p.value * self.prices[name].value for name, p in self.probabilities.items())

    def lone_probabilities(self, direction: str) -> list[float]:
        """List the probability of each scenario that could be the only one to move that way."""
        names = sorted(self.probabilities, key=lambda name: self.prices[name].value)
        ends = {"down": names[:1], "up": names[-1:]}
        return [self.probabilities[name].value for name in ends.get(direction, names)]


class Comparisons:
    """Runs the judge's comparisons with the memo's numbers, and keeps their results."""

    def __init__(self, stated: StatedNumbers, grid: ScenarioGrid) -> None:
        self._stated, self._grid = stated, grid
        self._headlines: dict[tuple[str, object], tuple[float, Finding]] = {}  # with the number
        self._checks: dict[str, list[tuple[bool, str]]] = {}
        self._ordered: set[tuple[float, float]] = set()

    def compare(self, call: tools.CheckClose, expression: str) -> bool:
        """Say whether an expression gives the stated number, and count it as the call asks.

        A comparison that could not have failed is refused.
        """
        self._check_request(call)
        computed = self._stated.computed(expression)
        stated = Figure(1) if call.check == SUM else self._stated.quoted(call.stated, "stated")
        self._check_sides(call, computed.value, stated)
        if call.check == _ORDER:
            passed, relation = computed.value <= stated.value, "must be at most"
            self._ordered.add((computed.value, stated.value))
        else:
            passed, relation = close(computed, stated), "stated as"
            if passed and self._is_circular(call, expression, computed.value, stated):
                raise QpwmError("This compares a number with itself. Derive it from other numbers.")
        value = str(computed._replace(is_rate=stated.is_rate))
        working = "" if expression == value else f"{expression} = "
        detail = f"{working}{value}, {relation} {stated}"
        # One success is enough for a headline.
        if call.headline and (
            (key := _headline_key(call, stated)) not in self._headlines or passed
        ):
            subject = f"{call.label} {call.headline}".strip()
            self._headlines[key] = stated.value, Finding("S", subject, float(passed), detail)
        if call.check:
            self._checks.setdefault(call.check, []).append((passed, detail))
        return passed

    def recommend(self, call: tools.CheckRecommendation, expression: str) -> bool:
        """Say whether the recommendation suits the expected return, and count that as a check."""
        expected = self._stated.computed(expression).value
        low = self._stated.quoted(call.low, "low", "return").value
        high = self._stated.quoted(call.high, "high", "return").value
        if low > high:
            raise QpwmError("low is above high. Write a loss with a minus sign.")
        passed, detail = recommendation_verdict(SIGNS[call.recommendation], expected, (low, high))
        self._checks.setdefault(_SIGN, []).append((passed, f"{call.recommendation}, {detail}"))
        return passed

    def done(self) -> set[str]:
        """Name the headlines and checks that have at least one comparison."""
        return {*(kind for kind, _ in self._headlines), *self._checks}

    def unchecked_orders(self) -> list[tuple[float, float]]:
        """List the prices (worse, better) of neighbouring scenarios that are not yet compared."""
        return sorted(set(pairwise(self._grid.values)) - self._ordered)

    def headlines(self, absent: dict[str, str]) -> Iterator[Finding]:
        """Yield the findings for S. `absent` says why a headline with none was not measured."""
        for kind in tools.HEADLINES:
            found = [finding for key, (_, finding) in self._headlines.items() if key[0] == kind]
            yield from found or [Finding("S", kind, None, absent[kind])]

    def checks(self, absent: dict[str, str]) -> Iterator[Finding]:
        """Yield a finding for each static check. `absent` says why one was not measured."""
        for name in tools.CHECKS:
            if results := self._checks.get(name):
                wrong = [detail for passed, detail in results if not passed]
                details = wrong or [detail for _, detail in results]
                yield Finding("CC", name, float(not wrong), "; ".join(details))
            else:
                yield Finding("CC", name, None, absent[name])

    def _check_request(self, call: tools.CheckClose) -> None:
        """Refuse a call whose headline, check, label and relation do not go together."""
        if not (call.headline or call.check):
            raise QpwmError("Name the headline or the check that this counts for.")
        if call.check == _SIGN:
            raise QpwmError("Call check_recommendation for this check.")
        if _is_direction(call) and call.label.lower() not in ("up", "flat", "down"):
            raise QpwmError("The label of a direction must be up, flat or down.")
        if call.relation != (relation := "at_most" if call.check == _ORDER else "equal"):
            raise QpwmError(f"The relation must be {relation} here.")
        if call.headline and call.check in (SUM, _ORDER):
            raise QpwmError("This check reconstructs no headline.")
        if call.check in (SUM, _WEIGHTED, _DIRECTIONS) and not self._grid.probabilities:
            raise QpwmError(
                "This check needs the scenarios' probabilities. Give them to bracket_scenarios, "
                "or record the check as not_stated."
            )

    def _check_sides(self, call: tools.CheckClose, value: float, stated: Figure) -> None:
        """Refuse a comparison whose two numbers are not those of its headline or check."""
        grid = self._grid
        if call.check == _ORDER and (value, stated.value) not in pairwise(grid.values):
            raise QpwmError("Evaluate a scenario's price, and state the next better scenario's.")
        totals = []
        if call.check == SUM:
            totals.append(fsum(p.value for p in grid.probabilities.values()))
        if grid.probabilities and (call.check == _WEIGHTED or call.headline == "weighted value"):
            totals.append(grid.weighted)
        if not all(isclose(value, total) for total in totals):
            raise QpwmError("Evaluate the sum over all the scenarios that you recorded.")
        if call.headline == "bridge" and stated.value not in grid.values:
            raise QpwmError("A bridge gives a scenario's price. The target's is its target price.")
        if call.headline in ("expected return", _DIRECTION) and stated.currency:
            raise QpwmError("This headline is a rate. Quote it as one.")
        number, _ = self._headlines.get(_headline_key(call, stated), (stated.value, None))
        if number != stated.value:
            raise QpwmError(f"This headline is already recorded as {number:g}, and counts once.")

    def _is_circular(
        self, call: tools.CheckClose, expression: str, value: float, stated: Figure
    ) -> bool:
        """Say whether the stated number is derived from itself, and not from an equal input."""
        numbers, grid = set(numbers_in(expression)), self._grid
        if call.check == SUM or not numbers & self._stated.spellings(stated):
            return False
        if _is_direction(call):
            ties = any(isclose(value, p) for p in grid.lone_probabilities(call.label.lower()))
        elif call.headline == "bridge":  # earnings of $1.00 make the price equal to the multiple
            ties = numbers == {1, stated.value} and self._stated.has_amount(1, stated.currency)
        else:
            ties = stated.value in grid.values and isclose(value, grid.weighted)
        return not (ties and self._stated.appears_twice(stated))


def _is_direction(call: tools.CheckClose) -> bool:
    """Say whether a comparison is about the chance that the price goes up, down or stays flat."""
    return call.headline == _DIRECTION or call.check == _DIRECTIONS


def _headline_key(call: tools.CheckClose, stated: Figure) -> tuple[str, object]:
    """Identify the entry of S that a comparison counts for.

    S has one entry for each direction, each scenario's price and each other kind of headline.
    """
    which = {_DIRECTION: call.label.lower(), "bridge": stated.value}
    return call.headline or "", which.get(call.headline or "")
