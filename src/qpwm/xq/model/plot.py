"""Latency against Monte Carlo error, for `qpwm xq model` and `figure_xq`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from qpwm.plotting import ACCENT, canvas
from qpwm.xq.model.executable import Budget


def budget_figure(curve: Sequence[Budget], tolerance: float) -> Figure:
    figure, ((axes,),) = canvas(1, 1, height=3.6)
    axes.plot([one.seconds for one in curve], [one.se for one in curve], "o-", color=ACCENT)
    for one in curve:
        offset: dict[str, Any] = {"xytext": (5, 5), "textcoords": "offset points", "fontsize": 8}
        axes.annotate(f"{one.samples:,}", (one.seconds, one.se), **offset)
    label_budgets(axes, tolerance, exact=not any(one.se for one in curve))
    axes.set_title("Latency and residual Monte Carlo error, by number of samples")
    axes.legend(frameon=False)
    return figure


def label_budgets(axes: Axes, tolerance: float, exact: bool = False) -> None:
    axes.axhline(tolerance, color="#555555", lw=0.8, ls=":", label="tolerance: R = 0 above")
    axes.set(xscale="log", yscale="linear" if exact else "log")
    for axis in (axes.xaxis, axes.yaxis)[: 1 if exact else 2]:
        narrow = np.ptp(np.log10(axis.get_view_interval())) < 2.5
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        axis.set_major_formatter("{x:.3g}")
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="seconds per prediction", ylabel="standard error of the summary")
