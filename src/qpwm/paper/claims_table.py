"""`table_claims`: each claim of the paper beside our figure, with a verdict."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import MIN_SEEDS, Interval
from qpwm.paper.claims import TOPICS, Claim, Key, Topic
from qpwm.paper.published import made_by, published_cell
from qpwm.paper.suite import SUITE
from qpwm.paper.verdicts import (
    AGREES,
    CEILING,
    DISAGREES,
    FLOOR,
    INCONCLUSIVE,
    Verdict,
    judge_difference,
    judge_level,
)
from qpwm.reporting.chance import beside_iqd, remarks
from qpwm.reporting.results import FEW_SEEDS, SMOKE
from qpwm.reporting.table import COLUMNS, NOT_RUN, Table, cell, exactly, row

Figures = Mapping[Key, Interval]
_VERDICTS = AGREES, DISAGREES, INCONCLUSIVE, NOT_RUN
_BY_KL_WEIGHT = "sensitivity", "memory_sensitivity"
_LEVELS = {"contrast_points": ("success", 100), "iqd_difference": ("iqd", 1)}  # and their unit

_SCALE_NOTE = (
    "A verdict holds at this run's size, and for our layouts of the tasks. A run smaller than the "
    "paper's neither confirms nor refutes a full-size one."
)
RULE_NOTES = [
    "A claimed difference agrees if our 95% interval excludes 0 on the paper's side, and disagrees "
    "if it does so on the other. Otherwise it is inconclusive, as it is when both of its sides are "
    f"below {FLOOR} or above {CEILING}. A claimed level agrees if ours is at most 0.05 worse than "
    "the paper's figure or bound: 0.02 for a miss rate, and 25% for a slope. That a change costs "
    "little is a level too, but is inconclusive on the same floor and ceiling.",
    "The intervals are not widened for the number of claims, so a few may exclude 0 by chance. IQD "
    "and the memory audit give one figure per seed: with two or three seeds their interval is the "
    "seeds' range, and chance alone keeps 0 out of it one time in two, or in four. A "
    "published difference without an interval is that of two published levels.",
    "The KL column applies the same rule to the models of the KL sweep: GridWorld alone, tuning "
    "seeds and the published coefficients, with validation episodes in place of id. survives: "
    "every weight gives this row's verdict. changes: the weights give different verdicts. unclear: "
    "they give one verdict, but not this row's. open: inconclusive here and at every weight. "
    "not tested: the sweep has no such figure; it never "
    "plays a shift. no model: the weight cannot matter.",
]


def claims_table(published: pd.DataFrame, tables: Mapping[str, pd.DataFrame], preset: str) -> Table:
    theirs, by_weight = _figures(published), _by_weight(tables)
    ours, found = {name: _figures(table) for name, table in tables.items()}, []
    for topic, claim in ((one, claim) for one in TOPICS for claim in one.claims):
        # The main table has each method's IQD too, for a run without the audit that repeats it.
        name = next((n for n in (topic.table, "main") if claim.key in ours.get(n, {})), topic.table)
        table = tables.get(name, pd.DataFrame())
        found.append(
            _row(topic, claim, theirs, ours.get(name, {}), by_weight)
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
    seeds = max(len(str(one).split()) for one in rows["seeds"])
    return Table("The paper's claims", rows, views, notes + cautions(preset, seeds) + RULE_NOTES)


def verdicts(rows: pd.DataFrame, preset: str, seeds: int) -> dict[str, Any]:
    """For the report's page."""
    claims = with_cells(rows)
    return {
        "tally": tally(claims),
        "kl_tally": kl_tally(claims),
        "cautions": cautions(preset, seeds),
        "topics": [(t, claims[claims["topic"] == t.title].to_dict("records")) for t in TOPICS],
        "rules": RULE_NOTES,
    }


def cautions(preset: str, seeds: int) -> list[str]:
    return [*[SMOKE] * (preset == "smoke"), _SCALE_NOTE, *[FEW_SEEDS] * (seeds < MIN_SEEDS)]


def with_cells(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the `published` figure and `ours` as text."""
    published = rows[[f"published_{name}" for name in COLUMNS[4:]]].astype(float).to_numpy()
    digits = [1 if quantity == "contrast_points" else 3 for quantity in rows["quantity"]]
    ours = [Interval(*figure) for figure in rows[COLUMNS[4:]].to_numpy()]
    return rows.assign(
        published=[published_cell(*figure) for figure in published],
        ours=[cell(figure, n) for figure, n in zip(ours, digits, strict=True)] + remarks(rows),
    )


def tally(rows: pd.DataFrame) -> str:
    counts = rows["verdict"].value_counts()
    each = (f"{counts[word]} {word.removesuffix('s')}" for word in _VERDICTS if word in counts)
    return f"Of {len(rows)} claims: {', '.join(each)}."


def kl_tally(rows: pd.DataFrame) -> str:
    words = {"survives": "surviving", "changes": "changing", "unclear": "unclear", "open": "open"}
    if (counts := rows["kl"].map(words).value_counts()).empty:
        return "No verdict was tested at another KL weight."
    each = ", ".join(f"{counts[word]} {word}" for word in words.values() if word in counts)
    return f"GridWorld's sweep of the KL weight tests {counts.sum()} of them: {each}."


def _row(
    topic: Topic, claim: Claim, theirs: Figures, ours: Figures, by_weight: Mapping[float, Figures]
) -> dict[str, Any]:
    if claim.key in theirs:
        published = theirs[claim.key]
    else:
        first, second = _sides(theirs, claim.key)
        published = exactly(_LEVELS.get(claim.key.quantity, ("", 1))[1] * (first - second))
    verdict = _judge(claim, published, ours, claim.key)

    domain, split = claim.key.domain, claim.key.split
    swept = claim.key._replace(
        domain="gridworld" if domain == "suite" else domain,
        split="validation" if split in ("id", "") else split,
    )
    words = {
        weight: _judge(claim, published, figures, swept).word
        for weight, figures in by_weight.items()
        if swept in figures
    }
    return {
        **row(*claim.key, ours.get(claim.key, exactly(np.nan))),
        **{f"published_{name}": one for name, one in zip(COLUMNS[4:], published, strict=True)},
        "topic": topic.title,
        "claim": claim.text,
        "kind": claim.kind,
        "verdict": verdict.word,
        "reason": verdict.reason,
        "kl": _survival(verdict.word, list(words.values())) if topic.has_models else "no model",
        "kl_verdicts": "; ".join(f"{weight:g}: {word}" for weight, word in words.items()),
    }


def _judge(claim: Claim, published: Interval, ours: Figures, key: Key) -> Verdict:
    if key not in ours:
        return Verdict(NOT_RUN, "")
    stated = next(one for one in published if not np.isnan(one))  # a figure, or else a bound
    if claim.kind == "difference":
        return judge_difference(ours[key], stated, _sides(ours, key))
    allowance = claim.allowance * (stated if claim.kind == "relative level" else 1)
    return judge_level(ours[key].estimate, stated, allowance, _sides(ours, key))


def _survival(verdict: str, at_each_weight: list[str]) -> str:
    if verdict == NOT_RUN or len(at_each_weight) < 2:
        return "not tested"
    if len(set(at_each_weight)) > 1:
        return "changes"
    if at_each_weight[0] != verdict:
        return "unclear"
    return "open" if verdict == INCONCLUSIVE else "survives"


def _sides(figures: Figures, key: Key) -> list[float]:
    """The two levels of which the key names a difference, or none."""
    level = key._replace(quantity=_LEVELS.get(key.quantity, (key.quantity,))[0])
    if "-minus-" in key.condition:
        sides = [level._replace(condition=name) for name in key.condition.split("-minus-")]
    elif "-minus-" in key.split:
        sides = [level._replace(split=name) for name in key.split.split("-minus-")]
    else:
        return []
    domains = list(SUITE) if key.domain == "suite" else [key.domain]
    return [
        float(np.mean([figures[side._replace(domain=d)].estimate for d in domains]))
        for side in sides
    ]


def _figures(rows: pd.DataFrame) -> dict[Key, Interval]:
    return {Key(*one[:4]): Interval(*one[4:]) for one in rows[COLUMNS].itertuples(index=False)}


def _by_weight(tables: Mapping[str, pd.DataFrame]) -> dict[float, Figures]:
    if not (swept := [tables[name] for name in _BY_KL_WEIGHT if name in tables]):
        return {}
    return {weight: _figures(own) for weight, own in pd.concat(swept).groupby("kl_weight")}
