"""The parts of a forest plot in Matplotlib: a point and a bar on each named line."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from qpwm.study.reports.style import line_style


def draw_marks(
    axes: Axes, rows: pd.DataFrame, heights: np.ndarray, method: str, label: str | None
) -> None:
    """Draw rows' estimates and intervals in a method's style, hollow if they have no label."""
    if len(rows):
        style: dict[str, Any] = line_style(method) | {"label": label}
        axes.hlines(heights, rows["ci_low"], rows["ci_high"], color=style["color"], lw=1.2)
        axes.plot(rows["value"], heights, ls="", mfc=None if label else "white", **style)


def name_lines(panels: np.ndarray, names: list[str]) -> None:
    """Give a row of panels the same lines from top to bottom, named on the first panel."""
    for axes in panels:
        axes.set_yticks(range(len(names)), names if axes is panels[0] else [""] * len(names))
        axes.set_ylim(len(names) - 0.5, -0.5)
