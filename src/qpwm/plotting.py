"""The blank figure and the neutral colours that every plot starts from."""

import numpy as np
from matplotlib.figure import Figure

ACCENT, GREY = "#0072B2", "#777777"  # for what is no method


def canvas(rows: int, columns: int, height: float = 2.7) -> tuple[Figure, np.ndarray]:
    """Make a blank figure in the project's style, and give it with its axes [rows, columns].

    The more panels, the smaller each, so that the text can still be read at a page's width.
    """
    shrunk = min(1, (2 / columns) ** 0.5)
    panel_height = height * shrunk if rows > 1 else height
    size = max(7, 3.1 * shrunk * columns + 1.3), panel_height * rows + 1
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False)
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#EEEEEE")
        axes.set_axisbelow(True)
    return figure, panels
