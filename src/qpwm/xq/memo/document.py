"""A structured memo, read from YAML, JSON or a mapping."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import fsum, isclose
from os import PathLike
from pathlib import Path
from typing import Any

from qpwm.errors import QpwmError, nearest
from qpwm.parsing import known_spelling
from qpwm.xq.memo.fields import Fields, load_text
from qpwm.xq.memo.figures import Figure

# Whether each recommendation is to buy (1), hold (0) or sell (-1).
SIGNS = {
    **dict.fromkeys(["buy", "strong buy", "long", "overweight", "outperform"], 1),
    **dict.fromkeys(["hold", "neutral", "equal weight", "market perform"], 0),
    **dict.fromkeys(["sell", "strong sell", "short", "underweight", "underperform"], -1),
}
_SEVERITIES = {"worst": 2, "bear": 1, "downside": 1, "base": 0}
_SEVERITIES |= {"bull": -1, "upside": -1, "best": -2}

_MEMO_KEYS = (
    *("company", "notes", "spot", "target", "bridge", "weighted_value", "expected_return"),
    *("recommendation", "return_band", "direction", "scenarios"),
)
_SCENARIO_KEYS = "name", "notes", "severity", "probability", "band", "price", "bridge"
_BRIDGE_KEYS = "metric", "multiple", "net_debt", "shares"
_BUCKETS = "up", "flat", "down"


@dataclass(frozen=True)
class Bridge:
    """How a price follows from a valuation: (metric * multiple - net_debt) / shares."""

    metric: Figure
    multiple: Figure
    net_debt: Figure
    shares: Figure


@dataclass(frozen=True)
class Scenario:
    """One future that a memo considers, with its probability and the share price in it."""

    name: str
    severity: float  # higher is worse
    probability: Figure
    band: tuple[float, float] | None
    price: Figure
    bridge: Bridge | None


@dataclass(frozen=True)
class Memo:
    """The numbers of a structured investment memo. docs/xq-memos.md explains each field."""

    spot: Figure
    target: Figure
    bridge: Bridge | None
    weighted_value: Figure | None
    expected_return: Figure | None
    recommendation: str | None
    return_band: tuple[float, float] | None
    direction: dict[str, Figure]  # the probability of each stated bucket
    flat_within: float
    scenarios: list[Scenario]  # from the worst to the best


def read_memo(source: str | PathLike[str] | Mapping[str, Any]) -> Memo:
    """Read and check a structured memo, from a YAML or JSON file or from a mapping."""
    if isinstance(source, Mapping):
        return _parse_memo(source)
    if not isinstance(source, str | PathLike):
        raise QpwmError(f"A memo is a path or a mapping, not {reprlib.repr(source)}.")
    raw = load_text(Path(source))
    try:
        return _parse_memo(raw)
    except QpwmError as error:
        raise QpwmError(f"{source}: {error}") from None


def sum_to_one(probabilities: Iterable[Figure]) -> bool:
    """Say whether probabilities sum to 1 as written, in which case they count as exact."""
    return isclose(fsum(probability.value for probability in probabilities), 1)


def _parse_memo(raw: Any) -> Memo:
    """Build a memo from the mapping that its file holds."""
    fields = Fields(raw, "", _MEMO_KEYS, {})
    direction = fields.section("direction", [*_BUCKETS, "flat_within"])
    return Memo(
        spot=fields.positive("spot"),
        target=fields.price("target"),
        bridge=_parse_bridge(fields),
        weighted_value=fields.optional("weighted_value", "amount"),
        expected_return=fields.optional("expected_return", "return"),
        recommendation=_parse_recommendation(fields),
        return_band=fields.band("return_band", "return"),
        direction={k: p for k in _BUCKETS if (p := direction.optional(k, "probability"))},
        flat_within=_flat_within(direction),
        scenarios=_parse_scenarios(fields),
    )


def _flat_within(direction: Fields) -> float:
    """Read the largest return, up or down, that counts as flat.

    It is required only if the memo gives a flat price a chance above 0.
    """
    flat = direction.optional("flat", "probability")
    if "flat_within" in direction.values or (flat and flat.value):
        return abs(direction.figure("flat_within", "return").value)
    return 0.0


def _parse_recommendation(fields: Fields) -> str | None:
    """Read the memo's recommendation as one of the words in SIGNS, or None if it has none."""
    if "recommendation" not in fields.values:
        return None
    word = known_spelling(str(fields.values["recommendation"]), SIGNS)
    if word not in SIGNS:
        raise QpwmError(f"recommendation cannot be '{word}'. {nearest(word, SIGNS)}")
    return word


def _parse_bridge(owner: Fields) -> Bridge | None:
    """Read the bridge of a memo or a scenario, or return None if it has none."""
    fields = owner.section("bridge", _BRIDGE_KEYS)
    if not fields.values:
        return None
    return Bridge(
        fields.figure("metric", "amount"),
        fields.figure("multiple", "multiple"),
        fields.optional("net_debt", "amount") or Figure(0),
        fields.positive("shares") if "shares" in fields.values else Figure(1),
    )


def _parse_scenarios(memo: Fields) -> list[Scenario]:
    """Read a memo's scenarios, and sort them from the worst to the best."""
    listed = memo.required("scenarios")
    if not isinstance(listed, list | tuple) or len(listed) < 2:
        raise QpwmError("scenarios must list at least 2, each with a name, probability and price.")
    rows = [
        Fields(raw, f"scenarios[{k}]", _SCENARIO_KEYS, memo.currencies)
        for k, raw in enumerate(listed)
    ]
    for key in ("severity", "band"):
        lacking = [row for row in rows if key not in row.values]
        if 0 < len(lacking) < len(rows):
            raise QpwmError(f"{lacking[0].prefix}{key} is missing. Give it for all or for none.")
    scenarios = sorted(map(_parse_scenario, rows), key=lambda scenario: -scenario.severity)
    if len({scenario.severity for scenario in scenarios}) < len(scenarios):
        raise QpwmError("two scenarios are equally severe. Give each its own severity.")
    if sum_to_one(scenario.probability for scenario in scenarios):
        return [
            replace(scenario, probability=scenario.probability._replace(rounding=0.0))
            for scenario in scenarios
        ]
    return scenarios


def _parse_scenario(fields: Fields) -> Scenario:
    """Build one scenario from its fields."""
    name = str(fields.required("name")).strip()
    return Scenario(
        name,
        _severity(fields, name),
        fields.figure("probability", "probability"),
        fields.band("band", "probability"),
        fields.price("price"),
        _parse_bridge(fields),
    )


def _severity(fields: Fields, name: str) -> float:
    """Return how bad a scenario is: its stated severity, or else what its name says, as `bear`.

    Its place in the list is never used: memos run from bear to bull as often as the other way.
    """
    if given := fields.optional("severity", "amount"):
        return given.value
    word = known_spelling(re.sub("(?i)(case|scenario)$", "", name), _SEVERITIES)
    if word not in _SEVERITIES:
        raise QpwmError(
            f"{fields.prefix}name is '{name}', which does not say how severe it is. Give each "
            f"scenario a severity (higher is worse), or a name among {', '.join(_SEVERITIES)}."
        )
    return _SEVERITIES[word]
