"""The judge's comparisons: which are admitted, and what each counts for in S and the static CC.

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
from qpwm.xq.judge.evidence import Stated
from qpwm.xq.memo.document import SIGNS
from qpwm.xq.memo.figures import Figure, close
from qpwm.xq.memo.static import recommendation_verdict
from qpwm.xq.score import Finding

SUM, _WEIGHTED = "probabilities sum to one", "target is the weighted price"
_ORDER, _SIGN = "prices in order", "recommendation in band"
_DIRECTION, _DIRECTIONS = "direction probability", "directions match scenarios"


@dataclass
class Grid:
    """The memo's scenarios, from the worst to the best."""

    prices: dict[str, Figure] = field(default_factory=dict)
    probabilities: dict[str, Figure] = field(default_factory=dict)  # of all, or of none

    @property
    def values(self) -> list[float]:
        return [one.value for one in self.prices.values()]

    @property
    def weighted(self) -> float:
        return fsum(p.value * self.prices[name].value for name, p in self.probabilities.items())

    def sole(self, direction: str) -> list[float]:
        """The probability of each scenario that could be alone in moving that way."""
        names = sorted(self.probabilities, key=lambda name: self.prices[name].value)
        ends = {"down": names[:1], "up": names[-1:]}
        return [self.probabilities[name].value for name in ends.get(direction, names)]


class Comparisons:
    def __init__(self, stated: Stated, grid: Grid) -> None:
        self._stated, self._grid = stated, grid
        self._headlines: dict[tuple[str, object], tuple[float, Finding]] = {}  # with the number
        self._checks: dict[str, list[tuple[bool, str]]] = {}
        self._ordered: set[tuple[float, float]] = set()

    def compare(self, call: tools.CheckClose, expression: str) -> bool:
        self._check_request(call)
        computed = self._stated.computed(expression)
        stated = Figure(1) if call.check == SUM else self._stated.quoted(call.stated, "stated")
        self._check_sides(call, computed.value, stated)
        if call.check == _ORDER:
            passed, relation = computed.value <= stated.value, "must be at most"
            self._ordered.add((computed.value, stated.value))
        else:
            passed, relation = close(computed, stated), "stated as"
            if passed and self._circular(call, expression, computed.value, stated):
                raise QpwmError("This compares a number with itself. Derive it from other numbers.")
        value = str(computed._replace(is_rate=stated.is_rate))
        working = "" if expression == value else f"{expression} = "
        detail = f"{working}{value}, {relation} {stated}"
        # One success is enough for a headline.
        if call.headline and ((key := _key(call, stated)) not in self._headlines or passed):
            subject = f"{call.label} {call.headline}".strip()
            self._headlines[key] = stated.value, Finding("S", subject, float(passed), detail)
        if call.check:
            self._checks.setdefault(call.check, []).append((passed, detail))
        return passed

    def recommend(self, call: tools.CheckRecommendation, expression: str) -> bool:
        expected = self._stated.computed(expression).value
        low = self._stated.quoted(call.low, "low", "return").value
        high = self._stated.quoted(call.high, "high", "return").value
        if low > high:
            raise QpwmError("low is above high. Write a loss with a minus sign.")
        passed, detail = recommendation_verdict(SIGNS[call.recommendation], expected, (low, high))
        self._checks.setdefault(_SIGN, []).append((passed, f"{call.recommendation}, {detail}"))
        return passed

    def done(self) -> set[str]:
        return {*(kind for kind, _ in self._headlines), *self._checks}

    def unordered(self) -> list[tuple[float, float]]:
        return sorted(set(pairwise(self._grid.values)) - self._ordered)

    def headlines(self, absent: dict[str, str]) -> Iterator[Finding]:
        for kind in tools.HEADLINES:
            found = [one for (its, _), (_, one) in self._headlines.items() if its == kind]
            yield from found or [Finding("S", kind, None, absent[kind])]

    def checks(self, absent: dict[str, str]) -> Iterator[Finding]:
        for name in tools.CHECKS:
            if results := self._checks.get(name):
                wrong = [detail for passed, detail in results if not passed]
                details = wrong or [detail for _, detail in results]
                yield Finding("CC", name, float(not wrong), "; ".join(details))
            else:
                yield Finding("CC", name, None, absent[name])

    def _check_request(self, call: tools.CheckClose) -> None:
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
        """Refuses numbers that are not those of the headline or check."""
        grid = self._grid
        if call.check == _ORDER and (value, stated.value) not in pairwise(grid.values):
            raise QpwmError("Evaluate a scenario's price, and state the next better scenario's.")
        totals = [fsum(p.value for p in grid.probabilities.values())] * (call.check == SUM)
        if grid.probabilities and (call.check == _WEIGHTED or call.headline == "weighted value"):
            totals.append(grid.weighted)
        if not all(isclose(value, total) for total in totals):
            raise QpwmError("Evaluate the sum over all the scenarios that you recorded.")
        if call.headline == "bridge" and stated.value not in grid.values:
            raise QpwmError("A bridge gives a scenario's price. The target's is its target price.")
        if call.headline in ("expected return", _DIRECTION) and stated.currency:
            raise QpwmError("This headline is a rate. Quote it as one.")
        number, _ = self._headlines.get(_key(call, stated), (stated.value, None))
        if number != stated.value:
            raise QpwmError(f"This headline is already recorded as {number:g}, and counts once.")

    def _circular(
        self, call: tools.CheckClose, expression: str, value: float, stated: Figure
    ) -> bool:
        """Whether the stated number is its own operand, and not an input that happens to tie."""
        numbers, grid = set(numbers_in(expression)), self._grid
        if call.check == SUM or not numbers & self._stated.spellings(stated):
            return False
        if _is_direction(call):
            ties = any(isclose(value, p) for p in grid.sole(call.label.lower()))
        elif call.headline == "bridge":  # earnings of $1.00 make the price equal to the multiple
            ties = numbers == {1, stated.value} and self._stated.writes(1, stated.currency)
        else:
            ties = stated.value in grid.values and isclose(value, grid.weighted)
        return not (ties and self._stated.twice(stated))


def _is_direction(call: tools.CheckClose) -> bool:
    return call.headline == _DIRECTION or call.check == _DIRECTIONS


def _key(call: tools.CheckClose, stated: Figure) -> tuple[str, object]:
    """S has one entry for each direction, each scenario's price and each other kind of headline."""
    which = {_DIRECTION: call.label.lower(), "bridge": stated.value}
    return call.headline or "", which.get(call.headline or "")
