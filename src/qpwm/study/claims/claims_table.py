"""`table_claims`: each claim of the paper beside our figure, with a verdict."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.study.claims.claims import TOPICS, Claim, Key, Topic
from qpwm.study.claims.evidence import ALIGNED, LEVELS, Evidence
from qpwm.study.claims.published import made_by, published_cell
from qpwm.study.claims.verdicts import (
    AGREES,
    CEILING,
    DISAGREES,
    FLOOR,
    INCONCLUSIVE,
    NOT_TESTABLE,
    SMALLER,
    Verdict,
    first_rule,
    judge_difference,
    judge_level,
)
from qpwm.study.reports.chance import beside_iqd, remarks
from qpwm.study.reports.results import SMOKE
from qpwm.study.reports.table import COLUMNS, NOT_RUN, Table, cell, exactly, row

TESTED = AGREES, SMALLER, DISAGREES, INCONCLUSIVE
_VERDICTS = *TESTED, NOT_TESTABLE, NOT_RUN
_BY_KL_WEIGHT = "sensitivity", "memory_sensitivity"
_WIDE = ["wide_low", "wide_high"]

_OUTDATED = "These verdicts are by an earlier rule. Run qpwm report on this folder for today's."
_SCALE_NOTE = (
    "A verdict holds at this run's size, and for our layouts of the tasks. A run smaller than the "
    "paper's neither confirms nor refutes a full-size one."
)
RULE_NOTES = [
    "A claimed difference agrees if our 95% interval excludes 0 on the paper's side, and our "
    "estimate is at least half of the paper's. If the interval does not exclude 0 on that side, "
    "and lies wholly short of that half, it disagrees. A claimed level agrees if ours is worse "
    "than the paper's by at most a quarter of the way to a trivial predictor's score, and "
    "disagrees if our whole interval is worse than that. Without such a predictor the allowance is "
    "0.05: 0.02 for a miss rate, and 25% for a slope.",
    f"A claim is not testable if both of its sides are below {FLOOR} or above {CEILING}, if a "
    "trivial predictor meets its level, if a side of a contrast of success mostly times out, or if "
    "its oracle did not converge. Nor is one about what alignment does, unless the whole interval "
    f"of QP's alignment is {ALIGNED} above both 0 and the plain model's.",
    "These intervals are those of the other tables, widened for the number of seeds, so an end may "
    "lie beyond what the quantity can be. They are not widened for the number of claims, so a few "
    "may exclude 0 by chance. A published difference without an interval is that of two published "
    "levels.",
    "The KL column applies the same rule to the models of the KL sweep: GridWorld alone, tuning "
    "seeds and the published coefficients, with validation episodes in place of id. survives: "
    "every weight gives this row's verdict. changes: the weights give different verdicts. unclear: "
    "they give one verdict, but not this row's. open: undecided here and at every weight. "
    "not tested: the sweep has no such figure; it never "
    "plays a shift. no model: the weight cannot matter.",
]


def claims_table(published: pd.DataFrame, tables: Mapping[str, pd.DataFrame], preset: str) -> Table:
    beside = [tables[name] for name in ("main", "calibration") if name in tables]
    theirs, by_weight, found = Evidence(published), _by_weight(tables, beside), []
    ours = {t.table: Evidence(tables.get(t.table, published[:0]), beside) for t in TOPICS}
    for topic, claim in ((one, claim) for one in TOPICS for claim in one.claims):
        # The main table has each method's IQD too, for a run without the audit that repeats it.
        name = next((n for n in (topic.table, "main") if claim.key in ours[n].own), topic.table)
        table = tables.get(name, pd.DataFrame())
        found.append(
            _row(topic, claim, theirs, ours[name], by_weight)
            | {"table": name, "preset": preset}
            | {k: next(iter(table.get(k, [])), "") for k in ("seeds", "updates")}
        )
    rows = beside_iqd(pd.DataFrame(found), tables)

    headings = {"published": "published", "ours": "ours", "verdict": "verdict", "reason": "why"}
    shown = with_cells(rows).set_index("claim").rename(columns=headings | {"kl": "KL weight"})
    views = {
        title: own[[*headings.values(), "KL weight"]]
        for title, own in shown.groupby("topic", sort=False)
    }
    notes = [made_by(tables, preset), tally(rows), kl_tally(rows)]
    notes += [*cautions(rows, preset), *_earlier_rule(rows), *RULE_NOTES]
    return Table("The paper's claims", rows, views, notes)


def verdicts(rows: pd.DataFrame, preset: str) -> dict[str, Any]:
    """For the report's page."""
    claims = with_cells(rows)

    def groups(own: pd.DataFrame) -> list[dict[str, Any]]:
        return [
            {
                "topic": topic,
                "claims": some.to_dict("records"),
                "counts": {w: n for w in _VERDICTS if (n := (some["verdict"] == w).sum())},
            }
            for topic in TOPICS
            if len(some := own[own["topic"] == topic.title])
        ]

    tested = claims["verdict"].isin(TESTED)
    return {
        "cautions": cautions(rows, preset),
        "verdict_words": [word for word in _VERDICTS if word in set(claims["verdict"])],
        "groups": groups(claims),
        "tested": groups(claims[tested]),
        "untested": groups(claims[~tested]),
        "rules": [*RULE_NOTES, kl_tally(claims), *_earlier_rule(rows)],
    }


def cautions(rows: pd.DataFrame, preset: str) -> list[str]:
    outdated = "first_verdict" not in rows
    return [*[SMOKE] * (preset == "smoke"), _SCALE_NOTE, *[_OUTDATED] * outdated]


def _earlier_rule(rows: pd.DataFrame) -> list[str]:
    if "first_verdict" not in rows:
        return []
    first = counted(rows["first_verdict"])
    return [f"The rule was chosen after a first run. By the one fixed before it: {first}."]


def with_cells(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the `published` figure and `ours` as text."""
    published = rows[[f"published_{name}" for name in COLUMNS[4:]]].astype(float).to_numpy()
    digits = [1 if quantity == "contrast_points" else 3 for quantity in rows["quantity"]]
    shown = ["value", *_WIDE] if _WIDE[0] in rows else COLUMNS[4:]
    ours = [Interval(*figure) for figure in rows[shown].to_numpy()]
    return rows.assign(
        published=[published_cell(*figure) for figure in published],
        ours=[cell(figure, n) for figure, n in zip(ours, digits, strict=True)] + remarks(rows),
    )


def tally(rows: pd.DataFrame) -> str:
    return f"Of {len(rows)} claims: {counted(rows['verdict'])}."


def counted(words: pd.Series) -> str:
    counts = words.value_counts()
    return ", ".join(f"{counts[w]} {w.removesuffix('s')}" for w in _VERDICTS if w in counts)


def kl_tally(rows: pd.DataFrame) -> str:
    words = {"survives": "surviving", "changes": "changing", "unclear": "unclear", "open": "open"}
    if (counts := rows["kl"].map(words).value_counts()).empty:
        return "No verdict was tested at another KL weight."
    each = ", ".join(f"{counts[word]} {word}" for word in words.values() if word in counts)
    return f"GridWorld's sweep of the KL weight tests {counts.sum()} of them: {each}."


def _row(
    topic: Topic,
    claim: Claim,
    theirs: Evidence,
    ours: Evidence,
    by_weight: Mapping[float, Evidence],
) -> dict[str, Any]:
    if claim.key in theirs.own:
        published = theirs.figure(claim.key)
    else:
        first, second = theirs.sides(claim.key)
        published = exactly(LEVELS.get(claim.key.quantity, ("", 1))[1] * (first - second))
    stated = next(one for one in published if not np.isnan(one))  # a figure, or else a bound
    allowance = claim.allowance * (stated if claim.kind == "relative level" else 1)

    def judge(evidence: Evidence, key: Key) -> Verdict:
        if key not in evidence.own:
            return Verdict(NOT_RUN, "")
        if obstacle := next(evidence.obstacles(claim, key), ""):
            return Verdict(NOT_TESTABLE, obstacle)
        figure = evidence.wide(key)
        if claim.kind == "difference":
            return judge_difference(figure, stated)
        figure = figure if topic.has_models else Interval(*[figure.estimate] * 3)
        return judge_level(figure, stated, allowance, evidence.trivial(key))

    key = claim.key._replace(quantity=claim.judged_on or claim.key.quantity)
    swept = key._replace(
        domain="gridworld" if key.domain == "suite" else key.domain,
        split="validation" if key.split in ("id", "") else key.split,
    )
    verdict = judge(ours, key)
    words = {w: judge(one, swept).word for w, one in by_weight.items() if swept in one.own}
    earlier = first_rule(ours.figure(claim.key), stated, allowance, ours.sides(claim.key))
    return {
        **row(*key, ours.figure(key)),
        **{f"published_{name}": one for name, one in zip(COLUMNS[4:], published, strict=True)},
        "topic": topic.title,
        "claim": claim.text,
        "kind": claim.kind,
        "verdict": verdict.word,
        "reason": verdict.reason,
        "kl": _survival(verdict.word, list(words.values())) if topic.has_models else "no model",
        "kl_verdicts": "; ".join(f"{weight:g}: {word}" for weight, word in words.items()),
        **dict(zip(_WIDE, ours.wide(key)[1:], strict=True)),
        "first_verdict": earlier if claim.key in ours.own else NOT_RUN,
    }


def _survival(verdict: str, at_each_weight: list[str]) -> str:
    if verdict == NOT_RUN or len(at_each_weight) < 2:
        return "not tested"
    if {verdict, *at_each_weight} <= {INCONCLUSIVE, NOT_TESTABLE}:
        return "open"
    if len(set(at_each_weight)) > 1:
        return "changes"
    return "survives" if at_each_weight[0] == verdict else "unclear"


def _by_weight(
    tables: Mapping[str, pd.DataFrame], beside: list[pd.DataFrame]
) -> dict[float, Evidence]:
    if not (swept := [tables[name] for name in _BY_KL_WEIGHT if name in tables]):
        return {}
    weights = pd.concat(swept).groupby("kl_weight")
    return {weight: Evidence(own, beside, tuning=True) for weight, own in weights}
