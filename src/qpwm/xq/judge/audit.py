"""Run a judge's tool calls on one memo, and derive every score from their results.

It touches no file or network, so the same calls and forecasts always give the same report.
"""

from collections.abc import Callable, Iterator
from typing import Any

from qpwm.errors import QpwmError, nearest
from qpwm.xq.judge import tools
from qpwm.xq.judge.arithmetic import evaluate
from qpwm.xq.judge.comparisons import SUM, Comparisons, ScenarioGrid
from qpwm.xq.judge.evidence import StatedNumbers, reweights
from qpwm.xq.judge.forecasts import read_price, tracking
from qpwm.xq.memo.document import sum_to_one
from qpwm.xq.memo.figures import Figure, close, figures_in
from qpwm.xq.memo.static import MemoReport, bands_finding
from qpwm.xq.score import COMPONENTS, Finding, mean_score

MIN_INTERVENTIONS = 5
MAX_INTERVENTIONS = 12

Result = dict[str, Any]


class Stopped(Exception):
    """The case cannot go on. Not a QpwmError, which would go back to the judge as its mistake."""


class Audit:
    """The state of one judged memo: it runs the judge's tool calls, and at the end has a report."""

    def __init__(
        self, memo: str, ask: Callable[[str, str], str], confirm: Callable[[], None] = lambda: None
    ) -> None:
        """Start the audit of a memo's text.

        `ask` gives the forecaster's answer for a scenario's name and a change to it. `confirm` runs
        once nothing is missing, and may stop the case before it has a score.
        """
        self.report: MemoReport | None = None  # until the judge finishes
        self._stated, self._ask, self._confirm = StatedNumbers(memo), ask, confirm
        self._expressions: dict[str, str] = {}  # by the id that `evaluate` returned
        self._grid = ScenarioGrid()
        self._comparisons = Comparisons(self._stated, self._grid)
        self._absent: dict[str, str] = {}  # why, for each part that the memo does not state
        self._changes: set[str] = set()
        self._interventions: dict[tuple[str, float], Finding] = {}  # by family and implied price
        self._hardness: Finding | None = None
        self._noise: Finding | None = None  # R, once the scenarios are recorded

    def call(self, name: str, arguments: Any) -> Result:
        """Run one tool call, and return the result that goes back to the judge.

        A rejected call changes nothing, and its result tells the judge what to correct.
        """
        try:
            if self.report:
                raise QpwmError("The audit is finished.")
            call = tools.parse_call(name, arguments)
            return getattr(self, f"_{name}")(call)  # each tool has a method of its name
        except QpwmError as error:
            return {"error": str(error)}

    def _bracket_scenarios(self, call: tools.BracketScenarios) -> Result:
        """Record the memo's scenarios, and score R from the judge's bands on their chances."""
        grid, listed, quoted = self._grid, call.scenarios, self._stated.quoted
        prices = {
            scenario.name: quoted(scenario.price, f"{scenario.name}'s price") for scenario in listed
        }
        # Probabilities that were wrongly called absent may be added, to the same scenarios.
        if grid.probabilities or (grid.prices and [*grid.prices.items()] != [*prices.items()]):
            raise QpwmError("The scenarios are already recorded.")
        if len(prices) < len(listed):
            raise QpwmError("Give each scenario its own name.")
        stated = {
            scenario.name: quoted(scenario.probability, scenario.name)
            for scenario in listed
            if scenario.probability
        }
        if len(stated) == len(listed):
            self._noise = _bands_finding(call, list(stated.values()))
            grid.probabilities = stated
            if sum_to_one(stated.values()):
                self._stated.take_as_exact(stated.values())
        elif "probabilities" in self._absent:  # any bands would do, so they measure nothing
            self._noise = Finding("R", "probabilities", None, self._absent["probabilities"])
        else:
            raise QpwmError(
                "Give every scenario's probability. If the memo has none, first record "
                '"probabilities" as not_stated.'
            )
        grid.prices = prices
        return {"R": _rounded(self._noise.score)}

    def _evaluate(self, call: tools.Evaluate) -> Result:
        """Compute an expression, and keep it under an id that later calls can cite."""
        value = evaluate(call.expression)
        name = f"e{len(self._expressions) + 1}"
        self._expressions[name] = call.expression
        return {"id": name, "value": _rounded(value)}

    def _check_close(self, call: tools.CheckClose) -> Result:
        """Compare an earlier evaluation with a number that the memo states."""
        if not self._noise:
            raise QpwmError("Call bracket_scenarios first.")
        return {"passed": self._comparisons.compare(call, self._expression(call.evaluation))}

    def _check_recommendation(self, call: tools.CheckRecommendation) -> Result:
        """Check the memo's recommendation against an evaluation of its expected return."""
        return {"passed": self._comparisons.recommend(call, self._expression(call.expected_return))}

    def _not_stated(self, call: tools.NotStated) -> Result:
        """Record that the memo lacks a part, which is then reported as not measured."""
        given = call.part in (SUM, "probabilities") and self._grid.probabilities
        if given or call.part in self._done():
            raise QpwmError("That part is already recorded.")
        self._absent[call.part] = f"not stated: {call.reason}"
        if call.part == "scenarios":
            self._noise = Finding("R", "scenarios", None, self._absent[call.part])
        return {"recorded": True}

    def _intervene(self, call: tools.Intervene) -> Result:
        """Put a change to the forecaster, and score its answer against the implied price."""
        implied = self._off_grid_price(call)
        start = self._grid.prices[call.scenario]
        # The forecaster's words stop here: only its number goes on to the judge.
        forecast = read_price(self._ask(call.scenario, call.change))
        score = tracking(start.value, implied, forecast) if forecast else 0.0
        moves = f"from {start}, implied {Figure(implied)}, forecast {forecast or 'no price'}"
        finding = Finding("CC", call.family, score, f"{call.change} ({call.scenario}: {moves})")
        self._interventions[call.family, implied] = finding
        self._changes.add(_normal_wording(call.change))
        return {"forecast": forecast.value if forecast else None, "score": _rounded(score)}

    def _off_grid_price(self, call: tools.Intervene) -> float:
        """Return the price that an intervention implies, or refuse one that would test nothing.

        The price must be new: no scenario's, no average of theirs, no earlier intervention's, and
        not one that the change gives away.
        """
        if not self._grid.prices:
            raise QpwmError("Call bracket_scenarios first.")
        if call.scenario not in self._grid.prices:
            raise QpwmError(
                f"There is no such scenario. {nearest(call.scenario, self._grid.prices)}"
            )
        spare = MAX_INTERVENTIONS - len(self._interventions)
        if spare <= len(self._unposed_families()) and call.family not in self._unposed_families():
            raise QpwmError("No more interventions of this family are allowed.")
        expression = self._expression(call.implied)
        self._stated.check_uses_memo(expression)
        implied = Figure(_rounded(evaluate(expression)))
        if implied.value < 0:
            raise QpwmError("The implied price is below 0. Pose a smaller change.")
        prices = list(self._grid.prices.values())
        taken = [Figure(figure.value, figure.doubt) for figure in prices]
        if self._grid.probabilities:
            taken.append(Figure(self._grid.weighted, max(figure.doubt for figure in prices)))
        if any(close(implied, figure) for figure in taken) or reweights(expression, prices):
            raise QpwmError("The implied price is a scenario's price, or a re-weighting of them.")
        if any(implied.value == price for _, price in self._interventions):
            raise QpwmError("An earlier intervention implies the same price. Pose another.")
        if _normal_wording(call.change) in self._changes:
            raise QpwmError("An earlier intervention makes the same change. Pose another.")
        if any(
            close(implied, Figure(figure.value, figure.doubt)) for figure in figures_in(call.change)
        ):
            raise QpwmError("The change gives the implied price away.")
        return implied.value

    def _judge_hardness(self, call: tools.JudgeHardness) -> Result:
        """Record the judge's score for hardness-to-vary, with the edit that it rests on."""
        if self._hardness:
            raise QpwmError("Hardness-to-vary is already recorded.")
        expression = self._expression(call.evaluation)
        self._stated.check_uses_memo(expression)
        detail = f"{call.edit} ({expression} = {Figure(evaluate(expression))})"
        self._hardness = Finding("HtV", "smallest edit", call.score, detail)
        return {"recorded": True}

    def _finish(self, _: tools.Finish) -> Result:
        """Make the report from the recorded calls, or refuse and list the work that is missing."""
        if (missing := list(self._missing())) or not (self._hardness and self._noise):
            raise QpwmError(f"No call stands behind: {'; '.join(missing)}.")
        self._confirm()
        headlines = list(self._comparisons.headlines(self._absent))
        checks = list(self._comparisons.checks(self._absent))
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
        """Yield each piece of work that the judge must still do before it can finish."""
        parts = ("scenarios", *tools.HEADLINES, *tools.CHECKS)
        yield from (part for part in parts if part not in self._done())
        if self._grid.prices:
            unordered = self._comparisons.unchecked_orders()
            yield from (f"the order of {worse:g} and {better:g}" for worse, better in unordered)
            yield from (f"a {family} intervention" for family in self._unposed_families())
            if len(self._interventions) < MIN_INTERVENTIONS:
                yield f"at least {MIN_INTERVENTIONS} interventions"
        if not self._hardness:
            yield "hardness-to-vary"

    def _done(self) -> set[str]:
        """Name the parts that are measured, or recorded as not stated."""
        done = {*self._comparisons.done(), *self._absent}
        if self._noise:
            done.add("scenarios")
        return done

    def _unposed_families(self) -> list[str]:
        """List the families of intervention that the judge has not yet posed."""
        posed = {family for family, _ in self._interventions}
        return [family for family in tools.FAMILIES if family not in posed]

    def _expression(self, name: str) -> str:
        """Look up an expression by the id that `evaluate` returned for it."""
        if name not in self._expressions:
            raise QpwmError("No call to evaluate returned that id.")
        return self._expressions[name]


def _bands_finding(call: tools.BracketScenarios, stated: list[Figure]) -> Finding:
    """Score R from the judge's bands, or refuse them if they measure nothing."""
    listed = call.scenarios
    noise = bands_finding(
        [scenario.name for scenario in listed],
        stated,
        [(scenario.low, scenario.high) for scenario in listed],
    )
    if noise.score is None:
        raise QpwmError(f"These bands are unusable: {noise.detail}.")
    bands = ", ".join(
        f"{scenario.name} [{scenario.low:g}, {scenario.high:g}]" for scenario in listed
    )
    return Finding("R", bands, noise.score, f"{noise.detail}. {call.reason}")


def _normal_wording(change: str) -> str:
    """Strip a change's wording of capitals, extra spaces and a full stop, to notice repeats."""
    return " ".join(change.casefold().split()).rstrip(".")


def _rounded(value: Any) -> Any:
    """Round a result to 12 digits, and leave None as it is.

    Powers and logarithms differ between machines in the last bit, and a replay must not.
    """
    return value if value is None else float(f"{value:.12g}")
