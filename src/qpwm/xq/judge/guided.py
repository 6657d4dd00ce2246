"""Lead a small model through an audit, one question at a time, each with a fixed form of answer.

Each answer becomes ordinary calls, which `Audit` checks like any others. The sum of the
probabilities, the weighted price and the order of the prices are not asked for: given the judge's
scenarios, the tools accept one value of each.

Each question follows a worked example, and the server holds its answer to a schema. The guide names
the scenario and the kind of each intervention, and does not verify that the answer is of that kind.
A local forecaster is asked for its price alone. Unguided, SmolLM3-3B finishes no case.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle, pairwise
from typing import Any

from pydantic import BaseModel, ValidationError

from qpwm.xq.judge import prompts, tools
from qpwm.xq.judge.audit import MIN_INTERVENTIONS, Audit, Result, Stopped
from qpwm.xq.judge.chat import Chat
from qpwm.xq.judge.forms import Name, Numbers, Sentence, calculation, form, listed, one_of, plain
from qpwm.xq.judge.log import Log
from qpwm.xq.memo.static import MemoReport

TRIES = 5  # for each step
_SHARES = [n / 20 for n in range(21)]
_ABSENT = "The judge found none that can be checked."

Answer = dict[str, Any]


class _Rejected(Exception):
    """An answer, or a call made from it, was refused. The message tells the judge why."""


class Guide:
    """Asks a small judge the audit's questions in a fixed order, and makes its calls for it."""

    def __init__(self, new_chat: Callable[[], Chat], audit: Audit, log: Log, memo: str) -> None:
        self._new_chat, self._audit, self._log = new_chat, audit, log
        self._memo, self._numbers = prompts.fenced("memo", memo), Numbers(memo)
        self._prices: dict[str, str] = {}  # by scenario, from the worst
        self._chances: dict[str, str] = {}
        self._bridges: dict[str, str] = {}
        self._measured: set[str] = set()

    def run(self) -> MemoReport:
        """Go through every step of the audit, and return its report."""
        try:
            self._ask_scenarios()
            self._ask_headlines()
            for name in self._prices:
                self._ask_bridge(name)
            # The judge answers all before the forecaster begins, as a server may cache one prompt.
            families = (tools.FAMILIES * 2)[:MIN_INTERVENTIONS]
            posers = list(map(self._invent_intervention, cycle(self._prices), families))
            self._ask_hardness()
            for pose in posers:
                pose()
            for part in (*tools.HEADLINES, *tools.CHECKS):
                if part not in self._measured:
                    self._call("not_stated", part=part, reason=_ABSENT)
            self._call("finish")
        except _Rejected as error:
            raise Stopped(f"The judge's answers do not fit together: {error}") from None
        assert self._audit.report
        return self._audit.report

    def _ask_scenarios(self) -> None:
        """Ask for the memo's scenarios, and check their probabilities' sum and prices' order."""
        numbers = self._numbers
        row_form = form(
            name=Name,
            price=one_of(numbers.prices or [None]),
            probability=one_of(numbers.probabilities, None),
        )
        rows = self._ask("scenarios", form(scenarios=listed(row_form, 9)), _check_scenario_names)[
            "scenarios"
        ]
        self._prices = {row["name"]: row["price"] for row in rows}
        if not rows:
            self._call("not_stated", part="scenarios", reason=_ABSENT)
        elif all(row["probability"] for row in rows):
            self._chances = {row["name"]: row["probability"] for row in rows}
            self._ask_bands(rows)
            self._compare(" + ".join(self._chances.values()), "1", check="probabilities sum to one")
        else:
            self._call("not_stated", part="probabilities", reason=_ABSENT)
            unbounded = [row | {"low": 0.0, "high": 1.0} for row in rows]
            self._call("bracket_scenarios", scenarios=unbounded, reason=_ABSENT)
        for worse, better in pairwise(self._prices.values()):
            self._compare(worse, better, check="prices in order", relation="at_most")

    def _ask_bands(self, rows: list[Answer]) -> None:
        """Ask for a band around each scenario's probability, and record the scenarios with them."""

        def band(chance: str) -> Any:
            """Make the type of a (low, high) pair, in steps of 5%, around this probability."""
            p = self._numbers.figures[chance].value
            lows, highs = (
                [share for share in _SHARES if share < p],
                [share for share in _SHARES if share > p],
            )
            return tuple[one_of(lows, 0.0), one_of(highs, 1.0)]  # type: ignore[misc]

        def record(answer: Answer) -> None:
            """Record the scenarios with the judge's bands."""
            pairs = zip(rows, answer["bands"], strict=True)
            scenarios = [row | {"low": low, "high": high} for row, (low, high) in pairs]
            self._call("bracket_scenarios", scenarios=scenarios, reason=answer["reason"])

        bands = tuple[*map(band, self._chances.values())]  # type: ignore[misc, valid-type]
        shown = ", ".join(f"{name} {plain(p)}" for name, p in self._chances.items())
        self._ask("bands", form(reason=Sentence, bands=bands), record, chances=shown)

    def _ask_headlines(self) -> None:
        """Ask for the memo's headline numbers, and then have each one reconstructed."""
        numbers = self._numbers
        price, rate = one_of(numbers.prices, None), one_of(numbers.returns, None)
        chance = one_of(numbers.probabilities, None)
        said = self._ask(
            "headlines",
            form(
                recommendation=one_of(["buy", "hold", "sell", None]),
                target_price=price,
                weighted_value=price,
                expected_return=rate,
                chance_of_rise=chance,
                chance_of_fall=chance,
                chance_of_no_change=chance,
                lowest_return=rate,
                highest_return=rate,
            ),
        )
        self._ask_target(said["target_price"], said["weighted_value"], said["expected_return"])
        self._ask_return(said)
        moves = {"up": "rise", "down": "fall", "flat": "no_change"}
        for label, move in moves.items():
            if (stated := said[f"chance_of_{move}"]) and self._chances:
                self._ask_direction(label, stated)

    def _ask_target(self, target: str | None, value: str | None, expected: str | None) -> None:
        """Compare the target with the weighted price, and ask how it is calculated if not so.

        A weighted `value` that the memo states apart from its target is compared too.
        """
        weighted = " + ".join(f"{p} * {self._prices[name]}" for name, p in self._chances.items())
        if weighted and value and value != target:
            self._try_compare(weighted, value, headline="weighted value")
        counts_for = {"headline": "target price", "check": "target is the weighted price"}
        if not target:
            return
        if weighted and self._try_compare(weighted, target, **counts_for) is not False:
            return  # it is the weighted price, or that comparison could not have failed

        def record(answer: Answer) -> None:
            """Compare the judge's calculation, if it found one, with the target."""
            if answer["calculation"]:
                self._compare(answer["calculation"], target, headline="target price")

        working = calculation(self._numbers.operands(target, expected)) | None
        self._ask("target", form(calculation=working), record, stated=target)

    def _ask_return(self, said: Answer) -> None:
        """Ask for the return to the target, and check the expected return and recommendation.

        The recommendation is checked on the stated return, or else on that to the target.
        """
        stated, worked = said["expected_return"], None
        advice = {"low": said["lowest_return"], "high": said["highest_return"]}
        advice["recommendation"] = said["recommendation"]

        def record(answer: Answer) -> None:
            """Compare the judge's calculation with the expected return, if one is stated."""
            if stated:
                counts_for = {"headline": "expected return", "check": "return follows from target"}
                self._compare(answer["calculation"], stated, **counts_for)

        if said["target_price"] and (stated or all(advice.values())):
            working = form(calculation=calculation(self._numbers.operands(stated)))
            worked = self._ask("return", working, record, **said)["calculation"]
        if (expected := stated or worked) and all(advice.values()):
            with suppress(_Rejected):
                evaluation = self._evaluate(expected)
                self._call("check_recommendation", expected_return=evaluation, **advice)
                self._measured.add("recommendation in band")

    def _ask_direction(self, label: str, stated: str) -> None:
        """Ask which scenarios move the way of `label`, and check the stated chance of that."""

        def record(answer: Answer) -> None:
            """Compare the sum of the chosen scenarios' probabilities with the stated one."""
            chances = (p for name, p in self._chances.items() if name in answer["scenarios"])
            counts_for = {
                "headline": "direction probability",
                "check": "directions match scenarios",
            }
            none = " + ".join(f"0 * {p}" for p in self._chances.values())
            self._try_compare(" + ".join(chances) or none, stated, label=label, **counts_for)

        names = form(scenarios=listed(one_of(self._chances), len(self._chances)))
        where = {"up": "above", "down": "below", "flat": "the same as"}[label]
        self._ask("direction", names, record, where=where)

    def _ask_bridge(self, name: str) -> None:
        """Ask how a scenario's price is calculated, and compare that with the price."""

        def record(answer: Answer) -> None:
            """Compare the judge's calculation with the price, and keep it for interventions."""
            if answer["calculation"]:
                self._compare(answer["calculation"], price, headline="bridge", label=name)
                self._bridges[name] = answer["calculation"]

        price = self._prices[name]
        working = calculation(self._numbers.operands(price)) | None
        self._ask("bridge", form(calculation=working), record, name=name, price=price)

    def _invent_intervention(self, name: str, family: str) -> Callable[[], Answer]:
        """Ask for a change of this family to a scenario. Return what puts it to the forecaster."""

        def record(answer: Answer) -> None:
            """Pose the judge's change, with the price that its calculation implies."""
            implied = self._evaluate(answer["calculation"])
            self._call(
                "intervene", family=family, scenario=name, change=answer["change"], implied=implied
            )

        return self._begin(
            "intervention",
            form(change=Sentence, calculation=calculation()),
            record,
            name=name,
            working=self._bridges.get(name, self._prices[name]),
            kind=prompts.FAMILIES[family],
        )

    def _ask_hardness(self) -> None:
        """Ask for the smallest edit that would reverse the recommendation, and for its score."""

        def record(answer: Answer) -> None:
            """Record the judge's edit and its score for hardness-to-vary."""
            evaluation = self._evaluate(answer["calculation"])
            self._call(
                "judge_hardness", edit=answer["edit"], evaluation=evaluation, score=answer["score"]
            )

        self._ask(
            "hardness",
            form(edit=Sentence, calculation=calculation(), score=one_of(_SHARES)),
            record,
        )

    def _ask(
        self,
        step: str,
        shape: type[BaseModel],
        record: Callable[[Answer], None] | None = None,
        **facts: Any,
    ) -> Answer:
        """Ask a step's question until an answer has the `shape` and `record` accepts it."""
        return self._begin(step, shape, record, **facts)()

    def _begin(
        self,
        step: str,
        shape: type[BaseModel],
        record: Callable[[Answer], None] | None,
        **facts: Any,
    ) -> Callable[[], Answer]:
        """Ask a step's question once, and return what does the rest of `_ask`.

        `facts` fill in the question. Each try is a new conversation, or a small model would repeat
        its rejected answer. All begin alike, so a server reads the memo once.
        """

        def reply(fault: str) -> str:
            """Get one answer, after saying why the last was rejected, if one was."""
            earlier = f"An earlier answer was rejected: {fault}\n" if fault else ""
            chat = self._new_chat()
            chat.say(f"{self._memo}\n\n{earlier}{prompts.STEPS[step].format(**facts)}")
            return chat.reply({}, form=shape.model_json_schema(), varied=bool(fault)).text

        def settle(first: str) -> Answer:
            """Record the first answer, or else the first later one that is accepted."""
            fault = ""
            for _ in range(TRIES):
                text = reply(fault) if fault else first
                try:
                    answer = shape.model_validate_json(text).model_dump()
                    if record:
                        record(answer)
                except ValidationError as error:
                    fault = f"It is not in the required form ({error.errors()[0]['msg'][:200]})."
                except _Rejected as error:
                    fault = str(error)
                else:
                    return answer
            raise Stopped(f"The judge gave no usable {step} in {TRIES} tries. {fault}")

        return partial(settle, reply(""))

    def _compare(self, working: str, stated: str, **counts_for: str) -> bool:
        """Say whether a calculation gives the stated number, and count it as the keywords say."""
        result = self._call(
            "check_close", evaluation=self._evaluate(working), stated=stated, **counts_for
        )
        self._measured.update(counts_for.get(field, "") for field in ("headline", "check"))
        return result["passed"]

    def _try_compare(self, working: str, stated: str, **counts_for: str) -> bool | None:
        """Compare as `_compare` does, but return None if the audit refuses the comparison.

        It does where the memo writes the number once, so that the number would prove itself.
        """
        with suppress(_Rejected):
            return self._compare(working, stated, **counts_for)
        return None

    def _evaluate(self, working: str) -> str:
        """Evaluate a calculation on the memo's numbers as it writes them, and return its id."""
        return self._call("evaluate", expression=plain(working))["id"]

    def _call(self, name: str, /, **arguments: Any) -> Result:
        """Make and log a tool call on the judge's behalf. Raise _Rejected if it is refused."""
        result = self._audit.call(name, arguments)
        self._log.write("call", name=name, arguments=arguments, result=result)
        if "error" in result:
            raise _Rejected(result["error"])
        return result


def _check_scenario_names(answer: Answer) -> None:
    """Reject a list of scenarios that has just one, or that repeats a name."""
    names = [row["name"] for row in answer["scenarios"]]
    if len(names) == 1 or len(set(names)) < len(names):
        raise _Rejected("List two or more scenarios, each once and with its own name.")
