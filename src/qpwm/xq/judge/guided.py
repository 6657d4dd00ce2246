"""A case for a small model: one question at a time, and only answers in the form of its calls.

Each answer becomes ordinary calls, which `Audit` checks like any others. The sum of the
probabilities, the weighted price and the order of the prices are not asked for: given the judge's
scenarios, the tools accept one value of each.

Each question follows a worked example, and the server holds its answer to a schema. The guide names
the scenario and the kind of each intervention, and does not verify that the answer is of that kind.
A local forecaster is asked for its price alone. Unguided, SmolLM2-1.7B makes no valid call at all.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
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
    pass


class Guide:
    def __init__(self, new_chat: Callable[[], Chat], audit: Audit, log: Log, memo: str) -> None:
        self._new_chat, self._audit, self._log = new_chat, audit, log
        self._memo, self._numbers = prompts.fenced("memo", memo), Numbers(memo)
        self._prices: dict[str, str] = {}  # by scenario, from the worst
        self._chances: dict[str, str] = {}
        self._bridges: dict[str, str] = {}
        self._changes: list[str] = []
        self._measured: set[str] = set()

    def run(self) -> MemoReport:
        try:
            self._scenarios()
            self._headlines()
            for name in self._prices:
                self._bridge(name)
            if self._prices:
                for family in (tools.FAMILIES * 2)[:MIN_INTERVENTIONS]:
                    self._intervene(family)
            self._hardness()
            for part in (*tools.HEADLINES, *tools.CHECKS):
                if part not in self._measured:
                    self._call("not_stated", part=part, reason=_ABSENT)
            self._call("finish")
        except _Rejected as error:
            raise Stopped(f"The judge's answers do not fit together: {error}") from None
        assert self._audit.report
        return self._audit.report

    def _scenarios(self) -> None:
        numbers = self._numbers
        row = form(
            name=Name,
            price=one_of(numbers.prices or [None]),
            probability=one_of(numbers.probabilities, None),
        )
        rows = self._ask("scenarios", form(scenarios=listed(row, 9)), _distinct)["scenarios"]
        self._prices = {one["name"]: one["price"] for one in rows}
        if not rows:
            self._call("not_stated", part="scenarios", reason=_ABSENT)
        elif all(one["probability"] for one in rows):
            self._chances = {one["name"]: one["probability"] for one in rows}
            self._bands(rows)
            self._compare(" + ".join(self._chances.values()), "1", check="probabilities sum to one")
        else:
            self._call("not_stated", part="probabilities", reason=_ABSENT)
            unbounded = [one | {"low": 0.0, "high": 1.0} for one in rows]
            self._call("bracket_scenarios", scenarios=unbounded, reason=_ABSENT)
        for worse, better in pairwise(self._prices.values()):
            self._compare(worse, better, check="prices in order", relation="at_most")

    def _bands(self, rows: list[Answer]) -> None:
        def band(chance: str) -> Any:
            p = self._numbers.figures[chance].value
            lows, highs = [s for s in _SHARES if s < p], [s for s in _SHARES if s > p]
            return tuple[one_of(lows, 0.0), one_of(highs, 1.0)]  # type: ignore[misc]

        def use(answer: Answer) -> None:
            pairs = zip(rows, answer["bands"], strict=True)
            scenarios = [one | {"low": low, "high": high} for one, (low, high) in pairs]
            self._call("bracket_scenarios", scenarios=scenarios, reason=answer["reason"])

        bands = tuple[*map(band, self._chances.values())]  # type: ignore[misc, valid-type]
        shown = ", ".join(f"{name} {plain(p)}" for name, p in self._chances.items())
        self._ask("bands", form(reason=Sentence, bands=bands), use, chances=shown)

    def _headlines(self) -> None:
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
        self._target(said["target_price"], said["weighted_value"], said["expected_return"])
        self._return(said)
        moves = {"up": "rise", "down": "fall", "flat": "no_change"}
        for label, move in moves.items():
            if (stated := said[f"chance_of_{move}"]) and self._chances:
                self._direction(label, stated)

    def _target(self, target: str | None, value: str | None, expected: str | None) -> None:
        weighted = " + ".join(f"{p} * {self._prices[name]}" for name, p in self._chances.items())
        if weighted and value and value != target:
            self._try(weighted, value, headline="weighted value")
        counts = {"headline": "target price", "check": "target is the weighted price"}
        if not target or (weighted and self._try(weighted, target, **counts) is not False):
            return

        def use(answer: Answer) -> None:
            if answer["calculation"]:
                self._compare(answer["calculation"], target, headline="target price")

        working = calculation(self._numbers.operands(target, expected)) | None
        self._ask("target", form(calculation=working), use, stated=target)

    def _return(self, said: Answer) -> None:
        """The recommendation is checked on the stated return, or else on that to the target."""
        stated, worked = said["expected_return"], None
        advice = {"low": said["lowest_return"], "high": said["highest_return"]}
        advice["recommendation"] = said["recommendation"]

        def use(answer: Answer) -> None:
            if stated:
                counts = {"headline": "expected return", "check": "return follows from target"}
                self._compare(answer["calculation"], stated, **counts)

        if said["target_price"] and (stated or all(advice.values())):
            working = form(calculation=calculation(self._numbers.operands(stated)))
            worked = self._ask("return", working, use, **said)["calculation"]
        if (expected := stated or worked) and all(advice.values()):
            with suppress(_Rejected):
                evaluation = self._evaluate(expected)
                self._call("check_recommendation", expected_return=evaluation, **advice)
                self._measured.add("recommendation in band")

    def _direction(self, label: str, stated: str) -> None:
        def use(answer: Answer) -> None:
            chances = (p for name, p in self._chances.items() if name in answer["scenarios"])
            counts = {"headline": "direction probability", "check": "directions match scenarios"}
            none = " + ".join(f"0 * {p}" for p in self._chances.values())
            self._try(" + ".join(chances) or none, stated, label=label, **counts)

        names = form(scenarios=listed(one_of(self._chances), len(self._chances)))
        where = {"up": "above", "down": "below", "flat": "the same as"}[label]
        self._ask("direction", names, use, where=where)

    def _bridge(self, name: str) -> None:
        def use(answer: Answer) -> None:
            if answer["calculation"]:
                self._compare(answer["calculation"], price, headline="bridge", label=name)
                self._bridges[name] = answer["calculation"]

        price = self._prices[name]
        working = calculation(self._numbers.operands(price)) | None
        self._ask("bridge", form(calculation=working), use, name=name, price=price)

    def _intervene(self, family: str) -> None:
        def use(answer: Answer) -> None:
            implied = self._evaluate(answer["calculation"])
            self._call(
                "intervene", family=family, scenario=name, change=answer["change"], implied=implied
            )
            self._changes.append(answer["change"])

        name = [*self._prices][len(self._changes) % len(self._prices)]
        self._ask(
            "intervention",
            form(change=Sentence, calculation=calculation()),
            use,
            name=name,
            working=self._bridges.get(name, self._prices[name]),
            kind=prompts.FAMILIES[family],
        )

    def _hardness(self) -> None:
        def use(answer: Answer) -> None:
            evaluation = self._evaluate(answer["calculation"])
            self._call(
                "judge_hardness", edit=answer["edit"], evaluation=evaluation, score=answer["score"]
            )

        self._ask(
            "hardness", form(edit=Sentence, calculation=calculation(), score=one_of(_SHARES)), use
        )

    def _ask(
        self, step: str, shape: type[BaseModel], use: Callable[[Answer], object] = id, **facts: Any
    ) -> Answer:
        """Each try in a new conversation, or a small model would repeat its rejected answer.

        All begin alike, so a server reads the memo once.
        """
        question, fault = prompts.STEPS[step].format(**facts), ""
        for _ in range(TRIES):
            earlier = f"An earlier answer was rejected: {fault}\n" * bool(fault)
            (chat := self._new_chat()).say(f"{self._memo}\n\n{earlier}{question}")
            text = chat.reply({}, form=shape.model_json_schema(), varied=bool(fault)).text
            try:
                use(answer := shape.model_validate_json(text).model_dump())
            except ValidationError as error:
                fault = f"It is not in the required form ({error.errors()[0]['msg'][:200]})."
            except _Rejected as error:
                fault = str(error)
            else:
                return answer
        raise Stopped(f"The judge gave no usable {step} in {TRIES} tries. {fault}")

    def _compare(self, working: str, stated: str, **counts: str) -> bool:
        result = self._call(
            "check_close", evaluation=self._evaluate(working), stated=stated, **counts
        )
        self._measured.update(counts.get(field, "") for field in ("headline", "check"))
        return result["passed"]

    def _try(self, working: str, stated: str, **counts: str) -> bool | None:
        """None, and not measured, where the memo writes the number once and it is its own proof."""
        with suppress(_Rejected):
            return self._compare(working, stated, **counts)
        return None

    def _evaluate(self, working: str) -> str:
        return self._call("evaluate", expression=plain(working))["id"]

    def _call(self, name: str, /, **arguments: Any) -> Result:
        result = self._audit.call(name, arguments)
        self._log.write("call", name=name, arguments=arguments, result=result)
        if "error" in result:
            raise _Rejected(result["error"])
        return result


def _distinct(answer: Answer) -> None:
    names = [one["name"] for one in answer["scenarios"]]
    if len(names) == 1 or len(set(names)) < len(names):
        raise _Rejected("List two or more scenarios, each once and with its own name.")
