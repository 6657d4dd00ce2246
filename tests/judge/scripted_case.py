"""What a careful judge, and a fallible forecaster, might say about examples/xq/memo.md."""

from pathlib import Path

import pytest

from tests.judge.scripted_server import Turn

MEMO = Path(__file__).parents[2] / "examples/xq/memo.md"
KEYS = {"anthropic": "dummy-anthropic-key", "openai": "dummy-openai-key"}
SCORES = pytest.approx((1, 0.7, 0.4, 1 - 0.06**0.5))

SCENARIOS = [
    {"name": "bear", "price": "$54.00", "probability": "30%", "low": 0.2, "high": 0.4},
    {"name": "base", "price": "$94.50", "probability": "40%", "low": 0.3, "high": 0.5},
    {"name": "bull", "price": "$126.00", "probability": "30%", "low": 0.2, "high": 0.4},
]
BRACKET = "bracket_scenarios", {"scenarios": SCENARIOS, "reason": "Only the base case is argued."}
WEIGHTED = "0.3 * 54 + 0.4 * 94.5 + 0.3 * 126"
DIRECTION = {"headline": "direction probability", "check": "directions match scenarios"}
COMPARISONS = [
    (WEIGHTED, "$91.80", {"headline": "target price", "check": "target is the weighted price"}),
    (
        "91.8 / 80 - 1",
        "14.8%",
        {"headline": "expected return", "check": "return follows from target"},
    ),
    ("0.4 + 0.3", "70%", DIRECTION | {"label": "up"}),
    ("0.3", "30%", DIRECTION | {"label": "down"}),
    ("4.5 * 12", "$54.00", {"headline": "bridge", "label": "bear"}),
    ("6.3 * 15", "$94.50", {"headline": "bridge", "label": "base"}),
    ("7 * 18", "$126.00", {"headline": "bridge", "label": "bull"}),
    ("0.3 + 0.4 + 0.3", "1", {"check": "probabilities sum to one"}),
    ("54", "$94.50", {"check": "prices in order", "relation": "at_most"}),
    ("94.5", "$126.00", {"check": "prices in order", "relation": "at_most"}),
]
RECOMMENDATION = {"recommendation": "buy", "low": "-32.5%", "high": "57.5%"}
# The forecasts score 1, 1, 1/2 (half of the implied move), 0 (the wrong way) and 1.
INTERVENTIONS = [
    ("between-scenario", "The net margin is 11%.", "2625 * 0.11 / 50 * 15", "86.63"),
    ("compound", "Sales are $2,500m and the multiple 14x.", "2500 * 0.12 / 50 * 14", "$84.00"),
    ("fixed-input", "There are 60 million shares.", "2625 * 0.12 / 60 * 15", "86.625"),
    ("mechanism-inversion", "Pumps last longer: sales are $2,000m.", "2000 * 0.12 / 50 * 15", "99"),
    ("fixed-input", "There are 45 million shares.", "2625 * 0.12 / 45 * 15", "105"),
]
EDIT = "2625 * 0.12 / 50 * 10"


def scores(report):
    return report.S, report.CC, report.HtV, report.R


def judge_turns():
    expressions = [*(one[0] for one in COMPARISONS), *(one[2] for one in INTERVENTIONS), EDIT]
    ids = {expression: f"e{n}" for n, expression in enumerate(expressions, 1)}
    checks = [
        ("check_close", {"evaluation": ids[expression], "stated": stated, **more})
        for expression, stated, more in COMPARISONS
    ]
    checks.append(("check_recommendation", RECOMMENDATION | {"expected_return": "e2"}))
    absent = "not_stated", {"part": "weighted value", "reason": "It is the target."}
    interventions = [
        ("intervene", {"family": family, "scenario": "base", "change": change, "implied": ids[one]})
        for family, change, one, _ in INTERVENTIONS
    ]
    edit = "Nothing supports the base multiple. At 10x the memo argues for a sale."
    hardness = "judge_hardness", {"edit": edit, "evaluation": ids[EDIT], "score": 0.4}
    return [
        Turn([BRACKET, *(("evaluate", {"expression": one}) for one in expressions)]),
        Turn([*checks, absent]),
        Turn(interventions),
        Turn([hardness, ("finish", {})]),
    ]


def forecaster_turns():
    return [Turn(text=f"Earnings move the price.\nPRICE: {one[-1]}") for one in INTERVENTIONS]
