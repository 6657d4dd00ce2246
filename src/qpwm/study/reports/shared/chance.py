"""An IQD is never shown alone: these are the rows and the line that give its chance level."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from qpwm.metrics.iqd import alignment
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import KEY_COLUMNS, Row, exactly, row

HEADINGS = {"iqd": "IQD", "iqd_chance": "chance IQD", "alignment": "alignment"}
NOTE = (
    "Chance IQD is what noise scores on the same pairs. Alignment is 1 - (IQD / chance)^2: 1 for a "
    "match, and 0 or less for no better than noise."
)
STYLE: dict[str, Any] = {"color": "black", "lw": 0.9, "ls": "--", "label": "chance IQD"}


def iqd_rows(
    results: Results, models: pd.DataFrame, domain: str, condition: str, split: str = ""
) -> Iterator[Row]:
    """Yield the IQD, chance IQD and alignment of `models`, which has one row for each seed.

    The last two are blank if the chance level was not recorded.
    """
    key, chance = (domain, condition, split), models["iqd_chance"].mean()
    values = results.matched(models, "iqd")
    yield row("iqd", *key, results.interval(values))
    yield row("iqd_chance", *key, exactly(chance))
    aligned = results.interval(alignment(values, chance)) if chance > 0 else exactly(float("nan"))
    yield row("alignment", *key, aligned)


def with_chance_columns(rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Give each IQD row its chance level and alignment as columns, from the row's `table`.

    This is for a table whose rows are the paper's, and so can take no rows of ours.
    """
    figures = {
        (name, *key): value
        for name, table in tables.items()
        for *key, value in table[[*KEY_COLUMNS, "value"]].itertuples(index=False)
    }
    for quantity in ("iqd_chance", "alignment"):
        keys = rows.assign(quantity=quantity)[["table", *KEY_COLUMNS]].itertuples(index=False)
        found = pd.Series([figures.get(tuple(key)) for key in keys], rows.index, float)
        rows = rows.assign(**{quantity: found.where(rows["quantity"] == "iqd")})
    return rows


def chance_remarks(rows: pd.DataFrame) -> pd.Series:
    """Write "; chance 0.530" for each row that has a chance level, and "" for the others."""
    levels = rows.reindex(columns=["iqd_chance"])["iqd_chance"]  # an older table lacks the column
    return levels.map("; chance {:.3f}".format).where(levels.notna(), "")


def mark_chance(axes: Axes, models: pd.DataFrame, vertical: bool = False) -> None:
    """Draw a line at the chance IQD of each domain of these models."""
    for level in models.groupby("domain")["iqd_chance"].mean().dropna():
        (axes.axvline if vertical else axes.axhline)(level, zorder=1, **STYLE)
