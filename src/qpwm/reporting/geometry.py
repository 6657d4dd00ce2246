"""`figure_geometry`: latent against test distance, for the held-out pairs."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qpwm.metrics.all_pairs import Measured
from qpwm.metrics.calibration import sample_pairs
from qpwm.metrics.iqd import alignment, chance_iqd, iqd
from qpwm.reporting.results import Results, select
from qpwm.reporting.style import ACCENT, canvas, finish, line_style

_DRAWN = 5000


def geometry_figure(results: Results) -> Figure:
    seed = results.values("seed")[0]
    models = select(results.geometry, seed=seed).groupby(["domain", "condition"], sort=False)
    one_domain = len(results.values("domain")) == 1
    columns = (
        ceil(len(models) / ceil(len(models) / 4))
        if one_domain
        else len(results.values("condition"))
    )
    figure, panels = canvas(ceil(len(models) / columns), columns)
    for ((domain, condition), pairs), axes in zip(models, panels.flat, strict=False):
        distortion = iqd(pairs["latent_distance"], pairs["test_distance"])
        latent, colour = distortion.scale * pairs["latent_distance"], line_style(condition)["color"]
        _scatter(axes, pairs["test_distance"], latent, distortion.scale, colour)
        chance = chance_iqd(pairs["test_distance"])
        title = f"{domain}, {condition}\nIQD {distortion.value:.2f}, chance {chance:.2f}"
        axes.set_title(title + f"\nalignment {alignment(distortion.value, chance):z.2f}")
        if not one_domain:  # the panels are narrow
            axes.set_ylabel(f"latent x {distortion.scale:.2g}")
            axes.title.set(size=8.5, x=1, ha="right")
    for axes in panels[:-1].flat:
        axes.set_xlabel("")
    for axes in panels.flat[len(models) :]:
        axes.remove()
    note = "A latent that matches the tests puts every pair on the line."
    return finish(figure, results, f"Held-out pairs of histories, seed {seed}", note, False)


def score_figure(
    measured: Measured, worst: list[tuple[int, int]], title: str, origin: str
) -> Figure:
    """The same plot for `qpwm.score`."""
    figure, ((axes,),) = canvas(1, 1, height=4)
    pairs = tuple(sample_pairs(len(measured.test), _DRAWN, 0).T)
    _scatter(axes, measured.test[pairs], measured.latent[pairs], measured.scale, ACCENT)
    if worst:
        at = tuple(np.transpose(worst))
        style: dict[str, Any] = {"color": "black", "label": "worst pairs", "clip_on": False}
        axes.plot(measured.test[at], measured.latent[at], "x", **style)
        axes.legend(frameon=False, loc="upper left")
    axes.set_title(title)
    note = f"{_DRAWN:,} random pairs; {origin}. Below the line, the model has a pair too close."
    figure.supxlabel(note, fontsize=7.5, color="#555555")
    return figure


def _scatter(axes: Axes, test: np.ndarray, latent: np.ndarray, scale: float, colour: str) -> None:
    axes.scatter(test, latent, s=6, alpha=0.25, lw=0, color=colour, rasterized=True)
    axes.axline((0, 0), slope=1, color="black", lw=0.7)
    axes.set(
        xlabel="test distance",
        ylabel=f"latent distance x {scale:.2g}",
        xlim=(-0.05 * test.max(), 1.05 * test.max()),
        ylim=(0, max(1.3 * test.max(), axes.get_ylim()[1])),
    )
