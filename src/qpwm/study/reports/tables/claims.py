"""`table_claims`: each claim of the paper beside our figure, with a verdict."""

from collections.abc import Mapping

import pandas as pd

from qpwm.study.claims.judging import claim_rows
from qpwm.study.claims.wording import (
    RULE_NOTES,
    cautions,
    count_verdicts,
    first_rule_note,
    kl_tally,
    sizes_note,
    with_cells,
)
from qpwm.study.reports.declarations import Needs, Report
from qpwm.study.reports.table import Table

_READ = [
    "table_main",
    "table_controls",
    "table_architecture",
    "table_target_fit",
    "table_reliability",
    "table_memory",
    "table_calibration",
    "table_association",
    "table_sensitivity",
    "table_memory_sensitivity",
]
TABLE = Report(
    "The paper's claims",
    "Each row sets a published figure beside ours, and judges it by its sign and its size.",
    needs=lambda settings: Needs(tables=_READ),
    source="tables",
)


def table(published: pd.DataFrame, tables: Mapping[str, pd.DataFrame], preset: str) -> Table:
    """Judge every claim by our tables, with a view for each topic."""
    rows = claim_rows(published, tables, preset)
    shown = with_cells(rows).set_index("claim").rename(columns={"reason": "why", "kl": "KL weight"})
    views = {
        title: claims[["published", "ours", "verdict", "why", "KL weight"]]
        for title, claims in shown.groupby("topic", sort=False)
    }
    tally = f"Of {len(rows)} claims: {count_verdicts(rows['verdict'])}."
    notes = [sizes_note(tables, preset), tally, kl_tally(rows)]
    notes += [*cautions(rows, preset), *first_rule_note(rows), *RULE_NOTES]
    return Table(TABLE.title, rows, views, notes)
