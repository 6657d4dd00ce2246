"""Plot what the state and the observation give of a choice, at the steps before it."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qpwm.plotting import ACCENT, GREY, canvas

if TYPE_CHECKING:
    from qpwm.diagnosing.report import Report

_NEAR = 10  # steps before the choice, which are always drawn


def trace_figure(report: "Report") -> Figure:
    """Draw one panel for each way of lining up the choices' pasts. Time runs to the right."""
    figure, (panels,) = canvas(1, len(report.curves), height=3)
    # Long before a cue that keeps its distance to the choice, there is nothing to see.
    steady = report.delay is not None and len(report.curves) == 1
    furthest = max(_NEAR, 3 * (report.delay or 0)) if steady else np.inf
    for axes, curves in zip(panels, report.curves, strict=True):
        lines = ("the observation", curves.observation, GREY), ("the state", curves.state, ACCENT)
        for name, shares, colour in lines:
            shares = {place: share for place, share in shares.items() if place <= furthest}
            value, low, high = np.transpose(list(shares.values()))
            axes.plot(list(shares), value, ".-", color=colour, label=f"read from {name}")
            axes.fill_between(list(shares), low, high, color=colour, alpha=0.15, lw=0)
        if report.used:
            axes.axhline(report.used.value, color="black", ls=":", label="earned by the agent")
        axes.set_xlabel(curves.axis)
        axes.xaxis.set_inverted(curves is report.curves[0])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_ylim(max(-1, min(-0.1, axes.get_ylim()[0])), 1.15)
    panels[0].set_ylabel("share of what remembering is worth")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    made_by = f"{report.task}: {report.choices:,} choices, with 95% intervals"
    title = f"{report.verdict}: {report.sentence}\n{made_by}"
    figure.suptitle(title, fontsize=9.5, parse_math=False)
    return figure
