"""`figure_geometry`: latent against test distance, for the held-out pairs."""

from math import ceil

from matplotlib.figure import Figure

from qpwm.analysis.distortion import iqd
from qpwm.reporting.results import Results, select
from qpwm.reporting.style import canvas, finish, line_style


def geometry_figure(results: Results) -> Figure:
    seed = results.values("seed")[0]
    models = select(results.geometry, seed=seed).groupby(["domain", "condition"], sort=False)
    one_domain = len(results.values("domain")) == 1
    columns = min(3, len(models)) if one_domain else len(results.values("condition"))
    figure, panels = canvas(ceil(len(models) / columns), columns)
    for ((domain, condition), pairs), axes in zip(models, panels.flat, strict=False):
        distortion = iqd(pairs["latent_distance"], pairs["test_distance"])
        axes.scatter(
            pairs["test_distance"],
            distortion.scale * pairs["latent_distance"],
            s=6,
            alpha=0.25,
            lw=0,
            color=line_style(condition)["color"],
            rasterized=True,
        )
        axes.axline((0, 0), slope=1, color="black", lw=0.7)
        limit = pairs["test_distance"].max()
        axes.set(
            title=f"{domain}, {condition}: IQD {distortion.value:.2f}",
            xlabel="test distance",
            ylabel=f"latent distance x {distortion.scale:.2g}",
            xlim=(-0.05 * limit, 1.05 * limit),
            ylim=(0, max(1.3 * limit, axes.get_ylim()[1])),
        )
    for axes in panels.flat[len(models) :]:
        axes.remove()
    return finish(figure, results, f"Held-out pairs of histories, seed {seed}")
