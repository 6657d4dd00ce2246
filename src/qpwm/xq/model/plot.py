"""Plot latency against Monte Carlo error, for `qpwm xq model` and `figure_xq`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from qpwm.plotting import ACCENT, canvas
from qpwm.xq.model.executable import Budget


def budget_figure(curve: Sequence[Budget], tolerance: float) -> Figure:
    """Draw a model's standard error against its time, with a point for each number of samples."""
    figure, ((axes,),) = canvas(1, 1, height=3.6)
    axes.plot(
        [budget.seconds for budget in curve], [budget.se for budget in curve], "o-", color=ACCENT
    )
    for budget in curve:
        offset: dict[str, Any] = {"xytext": (5, 5), "textcoords": "offset points", "fontsize": 8}
        axes.annotate(f"{budget.samples:,}", (budget.seconds, budget.se), **offset)
    label_budgets(axes, tolerance, exact=not any(budget.se for budget in curve))
    axes.set_title("Latency and residual Monte Carlo error, by number of samples")
    axes.legend(frameon=False)
    return figure


def label_budgets(axes: Axes, tolerance: float, exact: bool = False) -> None:
    """Scale and label the axes of a plot of error against time, and mark the tolerance.

    If the model is `exact`, its errors are all 0, and their axis is linear.
    """
    axes.axhline(tolerance, color="#555555", lw=0.8, ls=":", label="tolerance: R = 0 above")
    axes.set(xscale="log", yscale="linear" if exact else "log")
    logarithmic = [axes.xaxis] if exact else [axes.xaxis, axes.yaxis]
    for axis in logarithmic:
        narrow = np.ptp(np.log10(axis.get_view_interval())) < 2.5
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        axis.set_major_formatter("{x:.3g}")
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="seconds per prediction", ylabel="standard error of the summary")
