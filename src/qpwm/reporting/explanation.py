"""`table_xq` and `figure_xq`, and the plot of `qpwm xq model`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from qpwm.reporting.results import Results, select
from qpwm.reporting.style import ACCENT, canvas, finish, line_style
from qpwm.reporting.table import Table, exactly, pivot, row
from qpwm.xq.executable import Budget
from qpwm.xq.score import COMPONENTS

_SCORES = {**{f"xq_{name.lower()}": name for name in COMPONENTS}, "xq": "XQ", "xq_attainment": "A"}
_DETAILS = {
    "elasticity": ("elasticities, as a mean over seeds", 3),
    "S": ("stiffness: the share of seeds whose elasticity is in its band", 2),
    "CC": ("consistency: the share of seeds that pass each intervention", 2),
}
_YARDSTICKS = {"simulator": "-", "exact-filter": "--"}
_NOTES = [
    "Each predictor sees 20 steps made under the inputs, and predicts how 4 pushes change the "
    "pole's spin. simulator knows the mass. exact-filter has the true equations and infers the "
    "mass among those of training, as a perfect model would.",
    "Scores are means over seeds, with 95% bootstrap intervals. A is the product of the four, and "
    "XQ its logarithm in nats, for each seed; one A of 0 makes the mean XQ -inf.",
    "A band runs from half to twice the elasticity of the small-angle equations. A model that "
    "ignores its inputs is hard to vary too, so read HtV beside S.",
]


def explanation_table(results: Results) -> Table:
    rows = pd.DataFrame(_rows(results))
    scores = rows[rows["quantity"].isin(_SCORES)].replace({"quantity": _SCORES})
    views = {"CartPole": pivot(scores, "condition", "quantity", 3)}
    for kind, (heading, digits) in _DETAILS.items():
        own = select(rows, quantity=f"xq_each_{kind.lower()}").rename(columns={"split": "of"})
        views[heading] = pivot(own, "of", "condition", digits)
    if len(lost := select(results.audit, kind="CC", value=0)):
        faults = lost.assign(fault=lost["detail"].str.split("; ")).explode("fault")
        counts = faults.groupby(["fault", "condition"], sort=False).size().unstack(fill_value=0)
        views["faults, counted over interventions and seeds"] = counts.astype(str)
    samples = f"A prediction is the mean over {results.settings['xq']['samples']:,} histories."
    notes = [*results.notes(), samples, *_NOTES]
    return Table("Explanation quality", rows.assign(**results.stamp()), views, notes)


def explanation_figure(results: Results) -> Figure:
    figure, ((axes,),) = canvas(1, 1, height=3.6)
    for name, own in select(results.audit, kind="budget").groupby("condition", sort=False):
        curve = own.groupby("samples")[["seconds", "value"]].median()
        plain = {"color": "black", "ls": _YARDSTICKS.get(name), "label": name, "marker": "."}
        axes.plot(*curve.T.to_numpy(), **(plain if name in _YARDSTICKS else line_style(name)))
    _label(axes, results.settings["xq"]["tolerance"])
    budgets = ", ".join(f"{n:,.0f}" for n in curve.index)
    note = f"Medians over seeds at {budgets} samples. The time includes making the histories."
    return finish(figure, results, "CartPole: latency and Monte Carlo error", note, intervals=False)


def budget_figure(curve: Sequence[Budget], tolerance: float) -> Figure:
    figure, ((axes,),) = canvas(1, 1, height=3.6)
    axes.plot([one.seconds for one in curve], [one.se for one in curve], "o-", color=ACCENT)
    for one in curve:
        offset: dict[str, Any] = {"xytext": (5, 5), "textcoords": "offset points", "fontsize": 8}
        axes.annotate(f"{one.samples:,}", (one.seconds, one.se), **offset)
    _label(axes, tolerance, exact=not any(one.se for one in curve))
    axes.set_title("Latency and residual Monte Carlo error, by number of samples")
    axes.legend(frameon=False)
    return figure


def _label(axes: Axes, tolerance: float, exact: bool = False) -> None:
    axes.axhline(tolerance, color="#555555", lw=0.8, ls=":", label="tolerance: R = 0 above")
    axes.set(xscale="log", yscale="linear" if exact else "log")
    for axis in (axes.xaxis, axes.yaxis)[: 1 if exact else 2]:
        narrow = np.ptp(np.log10(axis.get_view_interval())) < 2.5
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        axis.set_major_formatter("{x:.3g}")
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="seconds per prediction", ylabel="standard error of the summary")


def _rows(results: Results) -> Iterator[dict[str, Any]]:
    for name, own in results.audit.groupby("condition", sort=False):
        for quantity, subject in _SCORES.items():
            values = results.matched(select(own, kind="score", subject=subject), "value")
            finite = np.isfinite(values).all()
            figure = results.interval(values) if finite else exactly(-np.inf)
            yield row(quantity, "cartpole", name, "", figure)
        for kind in _DETAILS:
            means = select(own, kind=kind).groupby("subject", sort=False)["value"].mean().dropna()
            for subject, mean in means.items():
                yield row(f"xq_each_{kind.lower()}", "cartpole", name, subject, exactly(mean))
