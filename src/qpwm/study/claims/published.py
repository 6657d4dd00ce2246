"""`table_published`: every figure of the paper beside ours, or marked as not run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.study.reports.chance import beside_iqd, remarks
from qpwm.study.reports.results import SMOKE
from qpwm.study.reports.table import COLUMNS, NOT_RUN, Table, cell

_KEYS, _FIGURE = COLUMNS[:4], COLUMNS[4:]
_NOTE = (
    "Each row's own table says what made it and how to read it. undefined: it was run, and left "
    "nothing to measure. A run smaller than the paper's neither confirms nor refutes it."
)


def published_table(
    published: pd.DataFrame, tables: Mapping[str, pd.DataFrame], preset: str
) -> Table:
    own = [rows.assign(table=name) for name, rows in tables.items() if "kl_weight" not in rows]
    ours = pd.concat(own) if own else published[:0]
    ours = ours.reindex(columns=[*COLUMNS, "table", "status", "seeds", "updates"])
    theirs = published.rename(columns={name: f"published_{name}" for name in _FIGURE})
    rows = theirs.merge(ours.drop_duplicates(_KEYS), "left", _KEYS)
    not_run = rows["table"].isna() | (rows["status"] == NOT_RUN)
    rows["status"] = np.select([not_run, rows["value"].isna()], [NOT_RUN, "undefined"], "measured")
    rows = beside_iqd(rows[[*COLUMNS, *rows.columns.drop(COLUMNS)]].assign(preset=preset), tables)

    shown = rows[_KEYS].assign(
        published=[published_cell(*one) for one in published[_FIGURE].itertuples(index=False)],
        ours=[cell(Interval(*one[_FIGURE]), None) or one["status"] for _, one in rows.iterrows()],
    )
    shown["ours"] += remarks(rows)
    views = {
        f"table_{name}" if name else "in no table of this run": own.set_index("quantity")
        for name, own in shown.groupby(rows["table"].fillna(""), sort=False)
    }
    counts = "; ".join(f"{n} {status}" for status, n in rows["status"].value_counts().items())
    notes = [
        made_by(tables, preset),
        *[SMOKE] * (preset == "smoke"),
        f"Of {len(rows)} figures: {counts}.",
        _NOTE,
    ]
    return Table("The paper's figures and ours", rows, views, notes)


def made_by(tables: Mapping[str, pd.DataFrame], preset: str) -> str:
    """The first note of a table that is made from other tables."""
    sizes = ""
    if "main" in tables:
        main = tables["main"].iloc[0]
        sizes = f"; terminal seeds {main['seeds']}; {main['updates']:,} updates"
    return f"Preset {preset}{sizes}."


def published_cell(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return f"below {high:g}" if np.isnan(low) else f"above {low:g}"
    return cell(Interval(value, low, high), None)
