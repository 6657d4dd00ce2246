"""`table_losses` and `figure_losses`: the terms of the training loss, and QP's scale."""

from math import ceil

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from qpwm.plotting import canvas
from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Table, exactly, pivot, row

TABLE = Report(
    "The loss at the end of training",
    "Compare a column within one task; share clipped shows whether QP's scale was held at its "
    "clip.",
    needs=lambda settings: compared(settings)._replace(run_files=["episodes", "losses"]),
)
FIGURE = Report(
    "The terms of the loss",
    "A term that still falls was stopped early; a loss is a mean over all steps, so a lower one "
    "need not plan better.",
    TABLE.needs,
)

_TERMS = ["observation", "reward", "continuation", "value", "kl", "consistency", "auxiliary"]
_SCALES = {"fitted_scale": "QP's best scale", "scale_clipped": "share clipped"}
_AUXILIARY_NOTE = "The auxiliary term is each method's added loss, which has its own unit."
_NOTE = (
    f"Unweighted terms, as means over seeds and the last tenth of the updates. {_AUXILIARY_NOTE} "
    "While QP's best scale is below the scale in use, which starts at 1 and is clipped at 0.1, "
    "its loss shrinks the latent as well as aligning it."
)


def table(results: Results) -> Table:
    """Tabulate the mean of each term over the last tenth of the updates."""
    late = results.losses[results.losses["update"] > 0.9 * results.updates]
    means = late.groupby(["domain", "condition", "term"], sort=False)["value"].mean()
    rows = pd.DataFrame(
        row(f"final_{term}", domain, condition, "", exactly(value)) | {"term": term}
        for (domain, condition, term), value in means.items()
        if term in _TERMS or term in _SCALES
    )
    named = rows.replace({"term": _SCALES})
    views = {
        domain: pivot(cells, "condition", "term", digits=None)
        for domain, cells in named.groupby("domain", sort=False)
    }
    notes = [*results.notes(intervals=False), _NOTE]
    return Table(TABLE.title, rows.drop(columns="term").assign(**results.stamp()), views, notes)


def figure(results: Results) -> Figure:
    """Plot each term against the updates, with a line for each condition."""
    domains = results.values("domain")
    terms = [term for term in _TERMS if term in set(results.losses["term"])]
    shape = (2, ceil(len(terms) / 2)) if len(domains) == 1 else (len(domains), len(terms))
    drawn, panels = canvas(*shape)
    for domain, domain_panels in zip(domains, panels.reshape(len(domains), -1), strict=True):
        for axes in domain_panels[len(terms) :]:
            axes.remove()
        for term, axes in zip(terms, domain_panels, strict=False):
            losses = select(results.losses, domain=domain, term=term)
            for condition, logged in losses.groupby("condition", sort=False):
                curve = logged.groupby("update")["value"].mean()
                axes.plot(curve, lw=1, markevery=max(1, len(curve) // 6), **line_style(condition))
            axes.set(title=f"{domain}\n{term}", xlabel="updates" if domain == domains[-1] else "")
            _choose_scale(axes, losses["value"])
    title = "Unweighted terms of the training loss: mean over seeds"
    return finish(drawn, results, title, _AUXILIARY_NOTE, intervals=False)


def _choose_scale(axes: Axes, values: pd.Series) -> None:
    """Make the y axis logarithmic if the values span enough, with few ticks for a small panel."""
    if not values.min() > 0:  # a log density can be negative
        axes.set_yscale("symlog", linthresh=0.1)
    elif (span := values.max() / values.min()) > 5:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if span < 100 else (1,), numticks=6))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
