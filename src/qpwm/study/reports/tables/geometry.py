"""`figure_geometry`: latent against test distance, for the held-out pairs."""

from math import ceil

from matplotlib.figure import Figure

from qpwm.metrics.iqd import alignment, chance_iqd, iqd
from qpwm.plotting import canvas
from qpwm.scoring.plot import scatter_pairs
from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish, line_style

FIGURE = Report(
    "Latent against test distance",
    "A latent that matches the tests puts every pair on the line; a flat band has the IQD of "
    "chance.",
    needs=lambda settings: compared(settings)._replace(run_files=["episodes", "geometry"]),
)


def figure(results: Results) -> Figure:
    """Scatter latent against test distance, with a panel for each model of the first seed."""
    seed = results.values("seed")[0]
    models = select(results.geometry, seed=seed).groupby(["domain", "condition"], sort=False)
    one_domain = len(results.values("domain")) == 1
    if one_domain:  # rows of equal length, with at most four panels each
        columns = ceil(len(models) / ceil(len(models) / 4))
    else:
        columns = len(results.values("condition"))
    drawn, panels = canvas(ceil(len(models) / columns), columns)
    for ((domain, condition), pairs), axes in zip(models, panels.flat, strict=False):
        distortion = iqd(pairs["latent_distance"], pairs["test_distance"])
        latent, colour = distortion.scale * pairs["latent_distance"], line_style(condition)["color"]
        scatter_pairs(axes, pairs["test_distance"], latent, distortion.scale, colour)
        chance = chance_iqd(pairs["test_distance"])
        name = f"{domain}, {condition}" if one_domain else condition
        title = f"{name}\nIQD {distortion.value:.2f}, chance {chance:.2f}"
        axes.set_title(title + f"\nalignment {alignment(distortion.value, chance):z.2f}")
        if not one_domain:  # the panels are narrow, so the first of a row names its task
            task = f"{domain}\n" if axes in panels[:, 0] else ""
            axes.set_ylabel(f"{task}latent x {distortion.scale:.2g}")
            axes.title.set(x=1, ha="right")
    for axes in panels[:-1].flat:
        axes.set_xlabel("")
    for axes in panels.flat[len(models) :]:
        axes.remove()
    note = "A latent that matches the tests puts every pair on the line."
    return finish(
        drawn, results, f"Held-out pairs of histories, seed {seed}", note, intervals=False
    )
