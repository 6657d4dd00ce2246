"""A forest plot that the page draws itself, so that it fits a screen of any width."""

from collections.abc import Mapping
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from qpwm.metrics.bootstrap import Interval
from qpwm.study.reports.table import cell


class Mark(NamedTuple):
    label: str
    figure: Interval
    without: Mapping[str, float] = {}  # the estimate with each task left out


class Forest(NamedTuple):
    """Places are percentages of the axis, which all panels share."""

    panels: dict[str, list[dict[str, Any]]]
    ticks: dict[str, float]
    zero: float
    unit: str


def forest(panels: Mapping[str, list[Mark]], unit: str, digits: int = 1) -> Forest | None:
    panels = {
        title: defined
        for title, marks in panels.items()
        if (defined := [one for one in marks if not isnan(one.figure.estimate)])
    }
    if not panels:
        return None
    values = [0, *(x for own in panels.values() for m in own for x in (*m[1], *m[2].values()))]
    ticks = MaxNLocator(4, steps=[1, 2, 5]).tick_values(np.nanmin(values), np.nanmax(values))

    def place(value: float) -> float:
        return round(float(100 * (value - ticks[0]) / (ticks[-1] - ticks[0])), 1)

    def drawn(mark: Mark) -> dict[str, Any]:
        estimate, without = mark.figure.estimate, mark.without
        furthest = max(without, key=lambda task: abs(without[task] - estimate), default=None)
        return {
            "label": mark.label,
            "text": cell(mark.figure, digits),
            "places": [place(estimate if isnan(one) else one) for one in mark.figure],
            "without": {task: place(value) for task, value in without.items()},
            "rests": furthest and f"{without[furthest]:z.{digits}f} without {furthest}",
        }

    rows = {title: [drawn(mark) for mark in marks] for title, marks in panels.items()}
    return Forest(rows, {f"{round(tick, 6):zg}": place(tick) for tick in ticks}, place(0), unit)
