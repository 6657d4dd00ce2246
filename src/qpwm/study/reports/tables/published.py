"""`table_published`: every figure of the paper beside ours, or marked as not run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.study.claims.wording import sizes_note
from qpwm.study.reports.declarations import Report
from qpwm.study.reports.results import smoke_warning
from qpwm.study.reports.shared.chance import chance_remarks, with_chance_columns
from qpwm.study.reports.table import (
    COLUMNS,
    FIGURE_COLUMNS,
    KEY_COLUMNS,
    NOT_RUN,
    Table,
    cell,
    published_cell,
)

TABLE = Report(
    "The paper's figures and ours", "These are figures alone, with no verdict.", source="tables"
)

_NOTE = (
    "Each row's own table says what made it and how to read it. undefined: it was run, and left "
    "nothing to measure. A run smaller than the paper's neither confirms nor refutes it."
)


def table(published: pd.DataFrame, tables: Mapping[str, pd.DataFrame], preset: str) -> Table:
    """Set each published figure beside ours, from the first of our tables that has it."""
    # The KL sweep's tables are of other seeds and weights than the paper's figures.
    usable = [rows.assign(table=name) for name, rows in tables.items() if "kl_weight" not in rows]
    ours = pd.concat(usable) if usable else published[:0]
    ours = ours.reindex(columns=[*COLUMNS, "table", "status", "seeds", "updates"])
    theirs = published.rename(columns={name: f"published_{name}" for name in FIGURE_COLUMNS})
    rows = theirs.merge(ours.drop_duplicates(KEY_COLUMNS), "left", KEY_COLUMNS)
    not_run = rows["table"].isna() | (rows["status"] == NOT_RUN)
    rows["status"] = np.select([not_run, rows["value"].isna()], [NOT_RUN, "undefined"], "measured")
    rows = with_chance_columns(
        rows[[*COLUMNS, *rows.columns.drop(COLUMNS)]].assign(preset=preset), tables
    )

    shown = rows[KEY_COLUMNS].assign(
        published=[
            published_cell(*figure) for figure in published[FIGURE_COLUMNS].itertuples(index=False)
        ],
        ours=[
            cell(Interval(*line[FIGURE_COLUMNS]), None) or line["status"]
            for _, line in rows.iterrows()
        ],
    )
    shown["ours"] += chance_remarks(rows)
    views = {
        f"table_{name}" if name else "in no table of this run": cells.set_index("quantity")
        for name, cells in shown.groupby(rows["table"].fillna(""), sort=False)
    }
    counts = "; ".join(f"{n} {status}" for status, n in rows["status"].value_counts().items())
    notes = [
        sizes_note(tables, preset),
        *smoke_warning(preset),
        f"Of {len(rows)} figures: {counts}.",
        _NOTE,
    ]
    return Table(TABLE.title, rows, views, notes)
