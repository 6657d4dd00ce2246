"""One case. It runs the judge's calls and derives every score from their results.

It touches no file or network, so the same calls and forecasts always give the same report.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from math import fsum, isclose
from typing import Any

from qpwm.errors import QpwmError, nearest
from qpwm.xq.figures import Figure, close, figures_in
from qpwm.xq.judge import tools
from qpwm.xq.judge.arithmetic import evaluate
from qpwm.xq.judge.evidence import Stated, restates, reweights
from qpwm.xq.judge.forecasts import read_price, tracking
from qpwm.xq.memo import sum_to_one
from qpwm.xq.score import COMPONENTS, Finding
from qpwm.xq.static import MemoReport, bands_finding, mean_score

MIN_INTERVENTIONS = 5
MAX_INTERVENTIONS = 12

Result = dict[str, Any]

_SUM, _WEIGHTED = "probabilities sum to one", "target is the weighted price"
_ORDER, _SIGN, _DIRECTION = "prices in order", "recommendation in band", "direction probability"
_CONSTANT_SIDE = {_SUM: Figure(1), _SIGN: Figure(0)}
_RELATIONS = {_ORDER: ("at_most",), _SIGN: ("at_least", "at_most")}
# A direction can hold one scenario, and two prices can tie. The memo then has the number twice.
_MAY_REPEAT = {_DIRECTION, "directions match scenarios", _ORDER}


class Stopped(Exception):
    """The case cannot go on. Not a QpwmError, which would go back to the judge as its mistake."""


class Audit:
    def __init__(self, memo: str, ask: Callable[[str, str], str]) -> None:
        """`ask` gives the forecaster's answer for a scenario's name and a change to it."""
        self.report: MemoReport | None = None  # until the judge finishes
        self._stated, self._ask = Stated(memo), ask
        self._expressions: dict[str, str] = {}
        self._prices: dict[str, Figure] = {}  # from the worst scenario to the best
        self._totals: dict[str, float] = {}  # what each sum over the scenarios must come to
        self._absent: dict[str, str] = {}
        self._headlines: dict[tuple[str, str, float], Finding] = {}
        self._checks: dict[str, list[tuple[bool, str]]] = {}
        self._ordered: set[tuple[float, float]] = set()
        self._interventions: dict[tuple[str, float], Finding] = {}  # by family and implied price
        self._hardness: Finding | None = None
        self._noise: Finding | None = None

    def call(self, name: str, arguments: Any) -> Result:
        """A rejected call changes nothing, and its result tells the judge what to correct."""
        try:
            if self.report:
                raise QpwmError("The audit is finished.")
            call = tools.parse_call(name, arguments)
            return getattr(self, f"_{name}")(call)  # each tool has a method of its name
        except QpwmError as error:
            return {"error": str(error)}

    def _bracket_scenarios(self, call: tools.BracketScenarios) -> Result:
        if self._noise:
            raise QpwmError("The scenarios are already recorded.")
        listed, quoted = call.scenarios, self._stated.quoted
        prices = {one.name: quoted(one.price, f"{one.name}'s price") for one in listed}
        if len(prices) < len(listed):
            raise QpwmError("Give each scenario its own name.")
        stated = [quoted(s.probability, s.name) if s.probability else None for s in listed]
        noise = bands_finding(list(prices), stated, [(one.low, one.high) for one in listed])
        if noise.score is None:
            raise QpwmError(f"These bands are unusable: {noise.detail}.")
        if len(weights := [one for one in stated if one]) == len(listed):
            terms = zip(weights, prices.values(), strict=True)
            self._totals[_WEIGHTED] = fsum(weight.value * price.value for weight, price in terms)
            self._totals[_SUM] = fsum(weight.value for weight in weights)
            self._stated.take_as_exact(weights if sum_to_one(weights) else [])
        bands = ", ".join(f"{one.name} [{one.low:g}, {one.high:g}]" for one in listed)
        self._prices = prices
        self._noise = Finding("R", bands, noise.score, f"{noise.detail}. {call.reason}")
        return {"R": _rounded(noise.score)}

    def _evaluate(self, call: tools.Evaluate) -> Result:
        value = evaluate(call.expression)
        name = f"e{len(self._expressions) + 1}"
        self._expressions[name] = call.expression
        return {"id": name, "value": _rounded(value)}

    def _check_close(self, call: tools.CheckClose) -> Result:
        expression = self._expression(call.evaluation)
        computed = self._stated.computed(expression)
        stated = _CONSTANT_SIDE.get(call.check or "") or self._stated.quoted(call.stated, "stated")
        self._admit(call, expression, stated)
        passed, relation = {
            "equal": (close(computed, stated), "stated as"),
            "at_most": (computed.value <= stated.value, "must be at most"),
            "at_least": (computed.value >= stated.value, "must be at least"),
        }[call.relation]
        value = str(computed._replace(is_rate=stated.is_rate))
        working = "" if expression == value else f"{expression} = "
        detail = f"{working}{value}, {relation} {stated}"
        if call.headline:
            # Known by its number, so that a new label cannot count it twice. One success is enough.
            key = call.headline, call.label.lower() * (call.headline == _DIRECTION), stated.value
            if key not in self._headlines or passed:
                subject = f"{call.label} {call.headline}".strip()
                self._headlines[key] = Finding("S", subject, float(passed), detail)
        if call.check:
            self._checks.setdefault(call.check, []).append((passed, detail))
        if call.check == _ORDER:
            self._ordered.add((computed.value, stated.value))
        return {"passed": passed}

    def _admit(self, call: tools.CheckClose, expression: str, stated: Figure) -> None:
        """Refuses a comparison that says nothing about what it is meant to count for."""
        if not self._noise:
            raise QpwmError("Call bracket_scenarios first.")
        if not (call.headline or call.check):
            raise QpwmError("Name the headline or the check that this counts for.")
        if call.headline == _DIRECTION and not call.label:
            raise QpwmError("Give a label that says which direction this is.")
        relations = _RELATIONS.get(call.check or "", ("equal",))
        if call.relation not in relations:
            raise QpwmError(f"The relation must be {' or '.join(relations)} here.")
        if call.headline and call.check in (*_CONSTANT_SIDE, _ORDER):
            raise QpwmError("This check reconstructs no headline.")
        value = evaluate(expression)
        if call.check == _ORDER and (value, stated.value) not in self._neighbours():
            raise QpwmError("Evaluate a scenario's price, and state the next better scenario's.")
        if not isclose(value, self._totals.get(call.check or "", value)):
            raise QpwmError("Evaluate the sum over all the scenarios that you recorded.")
        counts_for = {call.headline, call.check} - {None}
        repeated = counts_for <= _MAY_REPEAT and self._stated.twice(stated)
        if call.check != _SIGN and not repeated and restates(expression, stated):
            raise QpwmError("This compares a number with itself. Derive it from other numbers.")

    def _not_stated(self, call: tools.NotStated) -> Result:
        if call.part in self._done() or (call.part == _SUM and self._totals):
            raise QpwmError("That part is already recorded.")
        self._absent[call.part] = f"not stated: {call.reason}"
        if call.part == "scenarios":
            self._noise = Finding("R", "scenarios", None, self._absent[call.part])
        return {"recorded": True}

    def _intervene(self, call: tools.Intervene) -> Result:
        implied = self._off_grid_price(call)
        start = self._prices[call.scenario]
        # The forecaster's words stop here: only its number goes on to the judge.
        forecast = read_price(self._ask(call.scenario, call.change))
        score = tracking(start.value, implied, forecast) if forecast else 0.0
        moves = f"from {start}, implied {Figure(implied)}, forecast {forecast or 'no price'}"
        finding = Finding("CC", call.family, score, f"{call.change} ({call.scenario}: {moves})")
        self._interventions[call.family, implied] = finding
        return {"forecast": forecast.value if forecast else None, "score": _rounded(score)}

    def _off_grid_price(self, call: tools.Intervene) -> float:
        if not self._prices:
            raise QpwmError("Call bracket_scenarios first.")
        if call.scenario not in self._prices:
            raise QpwmError(f"There is no such scenario. {nearest(call.scenario, self._prices)}")
        spare = MAX_INTERVENTIONS - len(self._interventions)
        if spare <= len(self._unposed()) and call.family not in self._unposed():
            raise QpwmError("No more interventions of this family are allowed.")
        expression = self._expression(call.implied)
        self._stated.check_used(expression)
        implied = Figure(_rounded(evaluate(expression)))
        on_grid = any(close(implied, Figure(p.value, p.doubt)) for p in self._prices.values())
        if on_grid or reweights(expression, [one.value for one in self._prices.values()]):
            raise QpwmError("The implied price is a scenario's price, or a re-weighting of them.")
        if any(implied.value == price for _, price in self._interventions):
            raise QpwmError("An earlier intervention implies the same price. Pose another.")
        if any(close(implied, Figure(one.value, one.doubt)) for one in figures_in(call.change)):
            raise QpwmError("The change gives the implied price away.")
        return implied.value

    def _judge_hardness(self, call: tools.JudgeHardness) -> Result:
        if self._hardness:
            raise QpwmError("Hardness-to-vary is already recorded.")
        expression = self._expression(call.evaluation)
        self._stated.check_used(expression)
        detail = f"{call.edit} ({expression} = {Figure(evaluate(expression))})"
        self._hardness = Finding("HtV", "smallest edit", call.score, detail)
        return {"recorded": True}

    def _finish(self, _: tools.Finish) -> Result:
        if (missing := list(self._missing())) or not (self._hardness and self._noise):
            raise QpwmError(f"No call stands behind: {'; '.join(missing)}.")
        headlines, checks = list(self._headline_findings()), list(self._check_findings())
        static, moved = mean_score(checks), mean_score(self._interventions.values())
        steps = (
            Finding("CC", "static step", static, "the mean of the checks"),
            *checks,
            Finding("CC", "interventional step", moved, "the mean of the re-forecasts"),
            *self._interventions.values(),
        )
        self.report = MemoReport(
            S=mean_score(headlines),
            CC=None if static is None or moved is None else min(static, moved),
            HtV=self._hardness.score,
            R=self._noise.score,
            findings=(*headlines, *steps, self._hardness, self._noise),
            judged=tuple(COMPONENTS),  # even for S, a model chose what to compare
            CC_static=static,
            CC_interventional=moved,
        )
        return {name: _rounded(getattr(self.report, name)) for name in COMPONENTS}

    def _missing(self) -> Iterator[str]:
        parts = ("scenarios", *tools.HEADLINES, *tools.CHECKS)
        yield from (part for part in parts if part not in self._done())
        if self._prices:
            unordered = sorted(self._neighbours() - self._ordered)
            yield from (f"the order of {worse:g} and {better:g}" for worse, better in unordered)
            yield from (f"a {family} intervention" for family in self._unposed())
            if len(self._interventions) < MIN_INTERVENTIONS:
                yield f"at least {MIN_INTERVENTIONS} interventions"
        if not self._hardness:
            yield "hardness-to-vary"

    def _headline_findings(self) -> Iterator[Finding]:
        for kind in tools.HEADLINES:
            found = [one for (its, *_), one in self._headlines.items() if its == kind]
            yield from found or [Finding("S", kind, None, self._absent[kind])]

    def _check_findings(self) -> Iterator[Finding]:
        for name in tools.CHECKS:
            if results := self._checks.get(name):
                wrong = [detail for passed, detail in results if not passed]
                details = wrong or [detail for _, detail in results]
                yield Finding("CC", name, float(not wrong), "; ".join(details))
            else:
                yield Finding("CC", name, None, self._absent[name])

    def _done(self) -> set[str]:
        kinds = {kind for kind, *_ in self._headlines}
        return {*kinds, *self._checks, *self._absent, *(["scenarios"] if self._noise else [])}

    def _unposed(self) -> list[str]:
        posed = {family for family, _ in self._interventions}
        return [family for family in tools.FAMILIES if family not in posed]

    def _neighbours(self) -> set[tuple[float, float]]:
        return set(pairwise(one.value for one in self._prices.values()))

    def _expression(self, name: str) -> str:
        if name not in self._expressions:
            raise QpwmError("No call to evaluate returned that id.")
        return self._expressions[name]


def _rounded(value: Any) -> Any:
    """Powers and logarithms differ between machines in the last bit, and a replay must not."""
    return value if value is None else float(f"{value:.12g}")
