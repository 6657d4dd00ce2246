"""Apply the rule of the verdicts to every claim, at this run's KL weight and at the swept ones."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.study.claims.claims import TOPICS, Claim, Key, Topic
from qpwm.study.claims.evidence import LEVELS, Evidence
from qpwm.study.claims.verdicts import (
    INCONCLUSIVE,
    NO_MODEL,
    NOT_TESTABLE,
    Verdict,
    first_rule,
    judge_difference,
    judge_level,
)
from qpwm.study.reports.shared.chance import with_chance_columns
from qpwm.study.reports.table import FIGURE_COLUMNS, NOT_RUN, Row, exactly, row


def claim_rows(
    published: pd.DataFrame, tables: Mapping[str, pd.DataFrame], preset: str
) -> pd.DataFrame:
    """Make a row for each claim, with the published figure, ours and the verdict.

    `tables` holds the rows of our tables, by name. A claim whose table is missing is "not run".
    """
    context = [tables[name] for name in ("main", "calibration") if name in tables]
    theirs, by_weight = Evidence(published), _evidence_by_kl_weight(tables, context)
    ours = {
        topic.table: Evidence(tables.get(topic.table, published[:0]), context) for topic in TOPICS
    }
    rows = []
    for topic in TOPICS:
        for claim in topic.claims:
            # The main table has each method's IQD too, for a run without the audit that repeats it.
            holding = [name for name in (topic.table, "main") if claim.key in ours[name].figures]
            name = holding[0] if holding else topic.table
            source = {"table": name, "preset": preset} | ours[name].sizes
            rows.append(_claim_row(topic, claim, theirs, ours[name], by_weight) | source)
    return with_chance_columns(pd.DataFrame(rows), tables)


def _claim_row(
    topic: Topic,
    claim: Claim,
    theirs: Evidence,
    ours: Evidence,
    by_weight: Mapping[float, Evidence],
) -> Row:
    """Judge one claim by today's rule, by the same at each KL weight, and by the first rule."""
    published = _published_figure(claim, theirs)
    stated = next(value for value in published if not np.isnan(value))  # a figure, or else a bound
    allowance = claim.allowance * (stated if claim.kind == "relative level" else 1)

    def judge(evidence: Evidence, key: Key) -> Verdict:
        """Give the verdict on the claim, as the evidence's figure under this key bears on it."""
        if key not in evidence.figures:
            return Verdict(NOT_RUN, "")
        if obstacle := next(evidence.obstacles(claim, key), ""):
            return Verdict(NOT_TESTABLE, obstacle)
        figure = evidence.widened_figure(key)
        if claim.kind == "difference":
            return judge_difference(figure, stated)
        if not topic.has_models:  # no seed enters it, so it is taken as exact
            figure = Interval(figure.estimate, figure.estimate, figure.estimate)
        return judge_level(figure, stated, allowance, evidence.trivial_score(key))

    key = claim.key._replace(quantity=claim.judged_on or claim.key.quantity)
    swept_key = key._replace(
        domain="gridworld" if key.domain == "suite" else key.domain,
        split="validation" if key.split in ("id", "") else key.split,
    )
    verdict, wide = judge(ours, key), ours.widened_figure(key)
    at_weight = {
        weight: judge(evidence, swept_key).word
        for weight, evidence in by_weight.items()
        if swept_key in evidence.figures
    }
    earlier = first_rule(ours.figure(claim.key), stated, allowance, ours.sides(claim, claim.key))
    return {
        **row(*key, ours.figure(key)),
        **{f"published_{name}": end for name, end in zip(FIGURE_COLUMNS, published, strict=True)},
        "topic": topic.title,
        "claim": claim.text,
        "kind": claim.kind,
        "verdict": verdict.word,
        "reason": verdict.reason,
        "kl": _survival(verdict.word, list(at_weight.values())) if topic.has_models else NO_MODEL,
        "kl_verdicts": "; ".join(f"{weight:g}: {word}" for weight, word in at_weight.items()),
        "wide_low": wide.low,
        "wide_high": wide.high,
        "first_verdict": earlier if claim.key in ours.figures else NOT_RUN,
    }


def _published_figure(claim: Claim, theirs: Evidence) -> Interval:
    """Give the paper's figure for a claim, or else the difference of its two published levels."""
    if claim.key in theirs.figures:
        return theirs.figure(claim.key)
    first, second = theirs.sides(claim, claim.key)
    _, unit = LEVELS.get(claim.key.quantity, ("", 1))
    return exactly(unit * (first - second))


def _survival(verdict: str, at_each_weight: list[str]) -> str:
    """Say in a word whether a verdict stands at the other KL weights."""
    if verdict == NOT_RUN or len(at_each_weight) < 2:
        return "not tested"
    if {verdict, *at_each_weight} <= {INCONCLUSIVE, NOT_TESTABLE}:
        return "open"
    if len(set(at_each_weight)) > 1:
        return "changes"
    return "survives" if at_each_weight[0] == verdict else "unclear"


def _evidence_by_kl_weight(
    tables: Mapping[str, pd.DataFrame], context: list[pd.DataFrame]
) -> dict[float, Evidence]:
    """Split the tables of the KL sweep, if there are any, into the evidence at each weight."""
    swept = [tables[name] for name in ("sensitivity", "memory_sensitivity") if name in tables]
    if not swept:
        return {}
    weights = pd.concat(swept).groupby("kl_weight")
    return {weight: Evidence(rows, context, tuning=True) for weight, rows in weights}
