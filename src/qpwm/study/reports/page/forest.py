"""A forest plot that the page draws itself, so that it fits a screen of any width."""

from collections.abc import Mapping
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from qpwm.metrics.bootstrap import Interval
from qpwm.study.reports.table import cell


class Mark(NamedTuple):
    """One line of a forest plot: an estimate with its interval."""

    label: str
    figure: Interval
    without: Mapping[str, float] = {}  # the estimate with each task left out


class Forest(NamedTuple):
    """A forest plot laid out for the template. Places are percentages of the panels' one axis."""

    panels: dict[str, list[dict[str, Any]]]
    ticks: dict[str, float]
    zero: float
    unit: str


def forest(panels: Mapping[str, list[Mark]], unit: str, digits: int = 1) -> Forest | None:
    """Lay out titled panels of marks on one axis. With no defined mark there is no plot."""
    panels = {
        title: defined
        for title, marks in panels.items()
        if (defined := [mark for mark in marks if not isnan(mark.figure.estimate)])
    }
    if not panels:
        return None
    values = [0.0]
    for mark in (mark for marks in panels.values() for mark in marks):
        values += [*mark.figure, *mark.without.values()]
    ticks = MaxNLocator(4, steps=[1, 2, 5]).tick_values(np.nanmin(values), np.nanmax(values))

    def place(value: float) -> float:
        """Give a value's place on the axis, in percent."""
        return round(float(100 * (value - ticks[0]) / (ticks[-1] - ticks[0])), 1)

    def laid_out(mark: Mark) -> dict[str, Any]:
        """Give a mark's text and places, and name the task whose absence moves it most."""
        estimate, without = mark.figure.estimate, mark.without
        furthest = max(without, key=lambda task: abs(without[task] - estimate), default=None)
        return {
            "label": mark.label,
            "text": cell(mark.figure, digits),
            "places": [place(estimate if isnan(value) else value) for value in mark.figure],
            "without": {task: place(value) for task, value in without.items()},
            "rests": furthest and f"{without[furthest]:z.{digits}f} without {furthest}",
        }

    rows = {title: [laid_out(mark) for mark in marks] for title, marks in panels.items()}
    return Forest(rows, {f"{round(tick, 6):zg}": place(tick) for tick in ticks}, place(0), unit)
