"""`table_memory_sensitivity`: the memory audit of the KL sweep's models."""

import pandas as pd

from qpwm.study.reports.memory import TITLE, depth_rows, labelled, measure, notes_of
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import Table, pivot

__all__ = ["measure", "table"]


def table(results: Results) -> Table:
    """The first and last depth, for the models of the KL sweep."""
    depths = results.audit["depth"]
    ends = results.audit[depths.isin([depths.min(), depths.max()])]
    rows = pd.DataFrame(
        one | {"kl_weight": weight}
        for weight, own in ends.groupby("kl_weight")
        for one in depth_rows(results, own)
    ).assign(**results.stamp())
    views = {
        f"{name}, KL weight {weight:g}": pivot(own, "depth", "quantity", digits=3)
        for (name, weight), own in labelled(rows).groupby(["condition", "kl_weight"])
    }
    return Table(f"{TITLE}, by KL weight", rows, views, notes_of(results))
