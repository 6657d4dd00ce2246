"""Put the judged claims into words, for `table_claims` and for the report's page."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.study.claims.claims import TOPICS
from qpwm.study.claims.evidence import MIN_ALIGNMENT_GAIN
from qpwm.study.claims.verdicts import (
    AGREES,
    CEILING,
    DISAGREES,
    FLOOR,
    INCONCLUSIVE,
    NOT_TESTABLE,
    SMALLER,
)
from qpwm.study.reports.results import smoke_warning
from qpwm.study.reports.shared.chance import chance_remarks
from qpwm.study.reports.table import FIGURE_COLUMNS, NOT_RUN, cell, published_cell

TESTED = AGREES, SMALLER, DISAGREES, INCONCLUSIVE
_VERDICTS = *TESTED, NOT_TESTABLE, NOT_RUN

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
    f"of QP's alignment is {MIN_ALIGNMENT_GAIN} above both 0 and the plain model's; nor one "
    "over the suite, if none of its tasks can test it.",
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


def verdicts(rows: pd.DataFrame, preset: str) -> dict[str, Any]:
    """Arrange the rows of `table_claims` as the variables of the page's template."""
    claims = with_cells(rows)
    tested = claims["verdict"].isin(TESTED)
    return {
        "cautions": cautions(rows, preset),
        "verdict_words": list(_verdict_counts(claims["verdict"])),
        "groups": _by_topic(claims),
        "tested": _by_topic(claims[tested]),
        "untested": _by_topic(claims[~tested]),
        "kl_swept": (claims["kl_verdicts"] != "").any(),
        "rules": [*RULE_NOTES, kl_tally(claims), *first_rule_note(rows)],
    }


def cautions(rows: pd.DataFrame, preset: str) -> list[str]:
    """List what a reader must know before trusting these verdicts."""
    outdated = [] if "first_verdict" in rows else [_OUTDATED]
    return [*smoke_warning(preset), _SCALE_NOTE, *outdated]


def first_rule_note(rows: pd.DataFrame) -> list[str]:
    """Give the note with the tally under the first rule, unless the table is too old for one."""
    if "first_verdict" not in rows:
        return []
    first = count_verdicts(rows["first_verdict"])
    return [f"The rule was chosen after a first run. By the one fixed before it: {first}."]


def sizes_note(tables: Mapping[str, pd.DataFrame], preset: str) -> str:
    """Name the preset, seeds and updates, as the first note of a table made from other tables."""
    if "main" not in tables:
        return f"Preset {preset}."
    main = tables["main"].iloc[0]
    return f"Preset {preset}; terminal seeds {main['seeds']}; {main['updates']:,} updates."


def with_cells(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `published` and `ours`, which hold each claim's two figures as text."""
    published = rows[[f"published_{name}" for name in FIGURE_COLUMNS]].astype(float).to_numpy()
    shown = ["value", "wide_low", "wide_high"] if "wide_low" in rows else FIGURE_COLUMNS
    ours = [
        cell(Interval(*figure), digits=1 if quantity == "contrast_points" else 3)
        for figure, quantity in zip(rows[shown].to_numpy(), rows["quantity"], strict=True)
    ]
    return rows.assign(
        published=[published_cell(*figure) for figure in published],
        ours=ours + chance_remarks(rows),
    )


def count_verdicts(words: pd.Series) -> str:
    """Count verdicts in a phrase, as in "3 agree, 2 disagree"."""
    counts = _verdict_counts(words)
    return ", ".join(f"{count} {word.removesuffix('s')}" for word, count in counts.items())


def kl_tally(rows: pd.DataFrame) -> str:
    """Say in a sentence how the verdicts fared at the other KL weights."""
    words = {"survives": "surviving", "changes": "changing", "unclear": "unclear", "open": "open"}
    if (counts := rows["kl"].map(words).value_counts()).empty:
        return "No verdict was tested at another KL weight."
    each = ", ".join(f"{counts[word]} {word}" for word in words.values() if word in counts)
    return f"GridWorld's sweep of the KL weight tests {counts.sum()} of them: {each}."


def _verdict_counts(words: pd.Series) -> dict[str, int]:
    """Count the verdicts that occur, in the order in which they are always listed."""
    counts = words.value_counts()
    return {word: counts[word] for word in _VERDICTS if word in counts}


def _by_topic(claims: pd.DataFrame) -> list[dict[str, Any]]:
    """Group claims under their topics, each with the counts of its verdicts."""
    return [
        {
            "topic": topic,
            "claims": of_topic.to_dict("records"),
            "counts": _verdict_counts(of_topic["verdict"]),
        }
        for topic in TOPICS
        if len(of_topic := claims[claims["topic"] == topic.title])
    ]
