"""`figure_curves`: success as training goes on."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qpwm.metrics.selection import SUCCESS
from qpwm.plotting import canvas
from qpwm.study.reports.main import QUANTITIES
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import REFERENCE_DASHES, finish, line_style


def curves_figure(results: Results) -> Figure:
    domains, splits = results.values("domain"), results.values("split")
    figure, panels = canvas(len(domains), len(splits))
    for domain, row in zip(domains, panels, strict=True):
        measure = results.measure(domain)
        for split, axes in zip(splits, row, strict=True):
            if split not in results.splits(domain):
                axes.remove()
                continue
            _draw(axes, select(results.episodes, domain=domain, split=split), measure)
            references = select(results.references, domain=domain, split=split)
            means = references.groupby("condition")[measure].mean()
            means["memoryless"] = references["memoryless"].iloc[0]
            for name, level in means.reindex(list(REFERENCE_DASHES)).dropna().items():
                dashes = REFERENCE_DASHES[name]
                axes.axhline(level, color="black", lw=0.7, ls=dashes, label=name, zorder=1)
            axes.set_title(f"{domain}, {split}")
            if measure == SUCCESS:
                axes.set_ylim(-0.03, 1.03)
        row[0].set_ylabel(QUANTITIES[measure].level)
    return finish(figure, results, "Planning: mean and range over seeds", intervals=False)


def _draw(axes: Axes, episodes: pd.DataFrame, measure: str) -> None:
    """Curves; or the final models side by side, if no other played this split."""
    conditions = episodes.groupby("condition", sort=False)
    for place, (condition, own) in enumerate(conditions):
        seeds, style = (
            own.groupby(["update", "seed"])[measure].mean().unstack(),
            line_style(condition),
        )
        band = seeds.min(axis=1), seeds.max(axis=1)
        if len(seeds) == 1:
            axes.plot(place, seeds.mean(axis=1).item(), **style)
            axes.vlines(place, *band, color=style["color"], alpha=0.5)
        else:
            axes.plot(seeds.mean(axis=1), **style)
            axes.fill_between(seeds.index, *band, color=style["color"], alpha=0.12, lw=0)
    if episodes["update"].nunique() == 1:
        axes.set(xlabel="final models", xticks=[], xlim=(-1, len(conditions)))
    else:
        axes.set(xlabel="updates", xlim=(0, None))
