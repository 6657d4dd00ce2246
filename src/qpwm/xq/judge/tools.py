"""The tools that the judge may call. Each class's docstring and descriptions are sent to it."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from qpwm.errors import QpwmError, nearest

Headline = Literal[
    "target price", "expected return", "direction probability", "weighted value", "bridge"
]
Check = Literal[
    "probabilities sum to one",
    "target is the weighted price",
    "return follows from target",
    "directions match scenarios",
    "prices in order",
    "recommendation in band",
]
Family = Literal["between-scenario", "compound", "fixed-input", "mechanism-inversion"]
HEADLINES, CHECKS, FAMILIES = get_args(Headline), get_args(Check), get_args(Family)

Text = Annotated[str, Field(min_length=1, max_length=2000)]
Quoted = Annotated[str, Field(description="One number as the memo writes it, like $84.50 or 12%.")]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Evaluation = Annotated[str, Field(description="The id that evaluate returned, like e3.")]


class Tool(BaseModel):
    """The base of every tool's arguments. It refuses any that the tool does not take."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)


# One of the memo's scenarios, with the judge's band on its probability. A docstring here would
# change the schema that the judge is sent.
class Scenario(Tool):
    name: Text
    price: Quoted
    probability: Quoted | None = None
    low: Share
    high: Share


class BracketScenarios(Tool):
    """Call this first, and once. List the memo's scenarios from the most severe story to the most
    favourable, whatever their prices. Bracket each probability with the lowest and highest values
    that the memo's reasoning supports: wide where it only asserts, narrow where it argues.
    Every probability is required, unless you have recorded "probabilities" as not_stated."""

    scenarios: Annotated[list[Scenario], Field(min_length=2, max_length=30)]
    reason: Text


class Evaluate(Tool):
    """Calculate with plain numbers, + - * / ** and round brackets. Write 12% as 0.12. Returns the
    value, and an id for the other tools."""

    expression: str


class CheckClose(Tool):
    """Compare an evaluation of the memo's own numbers with a number that the memo states, within
    the rounding of both. The result is final, and counts for the headline or check that you name,
    or for both. For "probabilities sum to one", stated is 1. For "prices in order", evaluate a
    scenario's price and state the next better one's, at_most, for every such pair. All others
    are equal. A bridge gives a scenario's price; the target's own bridge counts as "target price".
    The stated number may not be its own operand."""

    evaluation: Evaluation
    stated: Quoted
    relation: Literal["equal", "at_most"] = "equal"
    headline: Headline | None = None
    check: Check | None = None
    label: Annotated[str, Field(max_length=80, description="A scenario, or up, flat or down.")] = ""


class CheckRecommendation(Tool):
    """The check "recommendation in band": the expected return must lie in the memo's range of
    returns, and agree with its recommendation. Evaluate the expected return first, as the memo
    states it or else from its target. Give every loss a minus sign."""

    recommendation: Literal["buy", "hold", "sell"]
    expected_return: Evaluation
    low: Quoted
    high: Quoted


class NotStated(Tool):
    """Record that the memo has no scenarios, no probabilities for them, no headline of some kind,
    or none of the numbers that a check needs. That part is then reported as not measured. Never
    use it for one that fails. To take it back, make the call that measures the part."""

    part: Literal["scenarios", "probabilities"] | Headline | Check
    reason: Text


class Intervene(Tool):
    """Change one scenario, and ask the memo's forecaster for the new price. First evaluate the
    price that the memo's own mechanism implies: the answer is scored against it. That price may be
    neither a scenario's price nor a re-weighting of them. Families: between-scenario sets a driver
    between its values in two scenarios; compound moves several drivers at once; fixed-input moves
    an input that all scenarios share; mechanism-inversion reverses the driver that the thesis
    rests on. Each needs its own change, and every intervention counts."""

    family: Family
    scenario: Annotated[str, Field(description="The name of the scenario to start from.")]
    change: Annotated[Text, Field(description="What is set to what. Do not give the price.")]
    implied: Evaluation


class JudgeHardness(Tool):
    """Once: describe the smallest edit to the reasoning that would support the opposite
    recommendation and break no invariant, and cite an evaluation of the price after it. Score 0 if
    nudging one free assumption is enough, and 1 if the whole mechanism must be replaced."""

    edit: Text
    evaluation: Evaluation
    score: Share


class Finish(Tool):
    """End the audit. The scores are computed from your calls. If work is missing, this lists it."""


TOOLS: dict[str, type[Tool]] = {
    "bracket_scenarios": BracketScenarios,
    "evaluate": Evaluate,
    "check_close": CheckClose,
    "check_recommendation": CheckRecommendation,
    "not_stated": NotStated,
    "intervene": Intervene,
    "judge_hardness": JudgeHardness,
    "finish": Finish,
}


def schemas() -> dict[str, tuple[str, dict[str, Any]]]:
    """Return each tool's description and the JSON schema of its arguments, by its name."""
    found = {name: tool.model_json_schema() for name, tool in TOOLS.items()}
    return {
        name: (" ".join(schema.pop("description").split()), _without_lengths(schema))
        for name, schema in found.items()
    }


def _without_lengths(schema: Any) -> Any:
    """Drop every maxLength from a JSON schema. `parse_call` still checks the lengths.

    The server of llama.cpp cannot make a grammar of a maxLength of 2,000.
    """
    if not isinstance(schema, dict):
        return schema
    return {key: _without_lengths(value) for key, value in schema.items() if key != "maxLength"}


def parse_call(name: str, arguments: Any) -> Tool:
    """Check a call's arguments against its tool, or raise a QpwmError that the judge can act on."""
    if name not in TOOLS:
        raise QpwmError(f"There is no such tool. {nearest(name, TOOLS)}")
    if not isinstance(arguments, dict):
        raise QpwmError("The arguments must be one valid JSON object.")
    try:
        return TOOLS[name].model_validate(arguments)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise QpwmError("; ".join(faults)) from None
