"""An IQD is never shown alone: these are the rows and the line that give its chance level."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from qpwm.metrics.iqd import alignment
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import COLUMNS, exactly, row

HEADINGS = {"iqd": "IQD", "iqd_chance": "chance IQD", "alignment": "alignment"}
NOTE = (
    "Chance IQD is what noise scores on the same pairs. Alignment is 1 - (IQD / chance)^2: 1 for a "
    "match, and 0 or less for no better than noise."
)
STYLE: dict[str, Any] = {"color": "black", "lw": 0.9, "ls": "--", "label": "chance IQD"}


def iqd_rows(
    results: Results, models: pd.DataFrame, domain: str, condition: str, split: str = ""
) -> Iterator[dict[str, Any]]:
    """Of one row per seed. The last two are blank if the chance level was not recorded."""
    key, chance = (domain, condition, split), models["iqd_chance"].mean()
    values = results.matched(models, "iqd")
    yield row("iqd", *key, results.interval(values))
    yield row("iqd_chance", *key, exactly(chance))
    aligned = results.interval(alignment(values, chance)) if chance > 0 else exactly(float("nan"))
    yield row("alignment", *key, aligned)


def beside_iqd(rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For a table whose rows are the paper's: the other two as columns, from each row's `table`."""
    keys = COLUMNS[:4]
    figures = {
        (name, *one[:4]): one[4]
        for name, own in tables.items()
        for one in own[[*keys, "value"]].itertuples(index=False)
    }
    for other in ("iqd_chance", "alignment"):
        wanted = rows.assign(quantity=other)[["table", *keys]].itertuples(index=False)
        found = pd.Series([figures.get(tuple(key)) for key in wanted], rows.index, float)
        rows = rows.assign(**{other: found.where(rows["quantity"] == "iqd")})
    return rows


def remarks(rows: pd.DataFrame) -> pd.Series:
    """What follows our figure in each row of such a table. An older one has no such column."""
    levels = rows.reindex(columns=["iqd_chance"])["iqd_chance"]
    return levels.map("; chance {:.3f}".format).where(levels.notna(), "")


def mark_chance(axes: Axes, models: pd.DataFrame, vertical: bool = False) -> None:
    """One line for each domain of these models."""
    for level in models.groupby("domain")["iqd_chance"].mean().dropna():
        (axes.axvline if vertical else axes.axhline)(level, zorder=1, **STYLE)
