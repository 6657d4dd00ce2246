"""`table_coverage` and `figure_coverage`: success on unseen goals, by how many goals were seen."""

import pandas as pd
from matplotlib.figure import Figure

from qpwm.plotting import canvas
from qpwm.study.reports.declarations import Report, with_references
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.performance import planning_rows
from qpwm.study.reports.style import (
    REFERENCE_DASHES,
    band_style,
    finish,
    line_style,
    reference_style,
)
from qpwm.study.reports.table import Table, pivot

TABLE = Report(
    "Generalisation by the number of goals in training",
    "Read success on the other goals only where the goals of training were learned.",
    needs=lambda settings: with_references(settings, settings.coverage),
)
FIGURE = Report(
    "Unseen goals, by how many were seen",
    "A line that rises on the right panel generalises once training has covered enough goals.",
    TABLE.needs,
)

_SPLITS = {"id": "the goals of training", "shift": "the other goals"}
_HEADINGS = {"success": "success", "success_cued": "cued success", "timeout": "time-outs"}
_NOTE = "In border-n the goal is one of 16 border cells, of which training has n."


def table(results: Results) -> Table:
    """Tabulate success on the goals of training and on the others, at each rung of the ladder."""
    rows, views = _rows(results).assign(**results.stamp()), {}
    for quantity, heading in _HEADINGS.items():
        for split, goals in _SPLITS.items():
            cells = select(rows, quantity=quantity, split=split)
            views[f"{heading} on {goals} ({split})"] = pivot(cells, "condition", "domain")
    intervals = "Brackets are 95% bootstrap intervals over seeds, then episodes."
    return Table(TABLE.title, rows, views, [*results.notes(), _NOTE, intervals])


def figure(results: Results) -> Figure:
    """Plot each method's success along the ladder, on the goals of training and on the others."""
    rows, domains = select(_rows(results), quantity="success"), results.values("domain")
    rungs = range(len(domains))
    drawn, (panels,) = canvas(1, len(_SPLITS), height=3.2)
    for (split, goals), axes in zip(_SPLITS.items(), panels, strict=True):
        for name, line in select(rows, split=split).groupby("condition", sort=False):
            if name in REFERENCE_DASHES:
                axes.plot(line["value"].to_numpy(), zorder=1, **reference_style(name))
            else:
                axes.plot(line["value"].to_numpy(), **line_style(name))
                axes.fill_between(rungs, line["ci_low"], line["ci_high"], **band_style(name))
        axes.set_xticks(rungs, domains)
        axes.set(title=f"{goals} ({split})", ylabel="success", ylim=(-0.03, 1.03))
    return finish(drawn, results, TABLE.title, f"{_NOTE} Bands are 95% bootstrap intervals.")


def _rows(results: Results) -> pd.DataFrame:
    """Gather the planning scores of every rung."""
    domains = results.values("domain")
    return pd.DataFrame(score for domain in domains for score in planning_rows(results, domain))
