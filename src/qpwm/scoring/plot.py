"""Plot latent distances against test distances."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qpwm.metrics.all_pairs import Measured
from qpwm.metrics.calibration import sample_pairs
from qpwm.plotting import ACCENT, canvas

_DRAWN = 5000


def score_figure(
    measured: Measured, worst: list[tuple[int, int]], title: str, origin: str
) -> Figure:
    """The same plot for `qpwm.score`."""
    figure, ((axes,),) = canvas(1, 1, height=4)
    pairs = tuple(sample_pairs(len(measured.test), _DRAWN, 0).T)
    scatter_pairs(axes, measured.test[pairs], measured.latent[pairs], measured.scale, ACCENT)
    if worst:
        at = tuple(np.transpose(worst))
        style: dict[str, Any] = {"color": "black", "label": "worst pairs", "clip_on": False}
        axes.plot(measured.test[at], measured.latent[at], "x", **style)
        axes.legend(frameon=False, loc="upper left")
    axes.set_title(title)
    note = f"{_DRAWN:,} random pairs; {origin}. Below the line, the model has a pair too close."
    figure.supxlabel(note, fontsize=7.5, color="#555555")
    return figure


def scatter_pairs(
    axes: Axes, test: np.ndarray, latent: np.ndarray, scale: float, colour: str
) -> None:
    axes.scatter(test, latent, s=6, alpha=0.25, lw=0, color=colour, rasterized=True)
    axes.axline((0, 0), slope=1, color="black", lw=0.7)
    axes.set(
        xlabel="test distance",
        ylabel=f"latent distance x {scale:.2g}",
        xlim=(-0.05 * test.max(), 1.05 * test.max()),
        ylim=(0, max(1.3 * test.max(), axes.get_ylim()[1])),
    )
