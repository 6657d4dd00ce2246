"""`table_coverage` and `figure_coverage`: success on unseen goals, by how many goals were seen."""

import pandas as pd
from matplotlib.figure import Figure

from qpwm.plotting import canvas
from qpwm.study.reports.main import planning
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import REFERENCE_DASHES, finish, line_style
from qpwm.study.reports.table import Table, pivot

_SPLITS = {"id": "the goals of training", "shift": "the other goals"}
_TITLE = "Generalisation by the number of goals in training"
_NOTE = "In border-n the goal is one of 16 border cells, of which training has n."


def coverage_table(results: Results) -> Table:
    rows, views = _rows(results), {}
    for quantity, heading in {
        "success": "success",
        "success_cued": "cued success",
        "timeout": "time-outs",
    }.items():
        for split, goals in _SPLITS.items():
            own = select(rows, quantity=quantity, split=split)
            views[f"{heading} on {goals} ({split})"] = pivot(own, "condition", "domain")
    intervals = "Brackets are 95% bootstrap intervals over seeds, then episodes."
    return Table(
        _TITLE, rows.assign(**results.stamp()), views, [*results.notes(), _NOTE, intervals]
    )


def coverage_figure(results: Results) -> Figure:
    rows, domains = select(_rows(results), quantity="success"), results.values("domain")
    figure, (panels,) = canvas(1, len(_SPLITS), height=3.2)
    for (split, goals), axes in zip(_SPLITS.items(), panels, strict=True):
        for name, own in select(rows, split=split).groupby("condition", sort=False):
            values, places = own["value"].to_numpy(), range(len(domains))
            if name in REFERENCE_DASHES:
                axes.plot(
                    values, color="black", lw=0.7, ls=REFERENCE_DASHES[name], label=name, zorder=1
                )
                continue
            axes.plot(values, **(style := line_style(name)))
            axes.fill_between(
                places, own["ci_low"], own["ci_high"], color=style["color"], alpha=0.12, lw=0
            )
        axes.set_xticks(range(len(domains)), domains)
        axes.set(title=f"{goals} ({split})", ylabel="success", ylim=(-0.03, 1.03))
    return finish(figure, results, _TITLE, f"{_NOTE} Bands are 95% bootstrap intervals.")


def _rows(results: Results) -> pd.DataFrame:
    return pd.DataFrame(
        one for domain in results.values("domain") for one in planning(results, domain)
    )
