"""`figure_curves`: success as training goes on."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qpwm.metrics.selection import SUCCESS
from qpwm.plotting import canvas
from qpwm.study.reports.declarations import Report, with_references
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.performance import QUANTITIES
from qpwm.study.reports.style import (
    REFERENCE_DASHES,
    band_style,
    finish,
    line_style,
    reference_style,
)

FIGURE = Report(
    "Learning curves",
    "On id and delay, a curve above the memoryless line uses the cue; one that is still rising was "
    "stopped early.",
    needs=with_references,
)


def figure(results: Results) -> Figure:
    """Plot the learning curves and the reference policies, with a panel per domain and split."""
    domains, splits = results.values("domain"), results.values("split")
    drawn, panels = canvas(len(domains), len(splits))
    for domain, domain_panels in zip(domains, panels, strict=True):
        measure = results.measure(domain)
        for split, axes in zip(splits, domain_panels, strict=True):
            if split not in results.splits(domain):
                axes.remove()
                continue
            _draw_methods(axes, select(results.episodes, domain=domain, split=split), measure)
            references = select(results.references, domain=domain, split=split)
            means = references.groupby("condition")[measure].mean()
            means["memoryless"] = references["memoryless"].iloc[0]
            for name, level in means.reindex(list(REFERENCE_DASHES)).dropna().items():
                axes.axhline(level, zorder=1, **reference_style(name))
            axes.set_title(f"{domain}, {split}")
            if measure == SUCCESS:
                axes.set_ylim(-0.03, 1.03)
        domain_panels[0].set_ylabel(QUANTITIES[measure].level)
    return finish(drawn, results, "Planning: mean and range over seeds", intervals=False)


def _draw_methods(axes: Axes, episodes: pd.DataFrame, measure: str) -> None:
    """Draw each method's curve, or its final models side by side if no snapshot played here."""
    conditions = episodes.groupby("condition", sort=False)
    for place, (condition, played) in enumerate(conditions):
        means = played.groupby(["update", "seed"])[measure].mean().unstack()  # [update, seed]
        band, style = (means.min(axis=1), means.max(axis=1)), line_style(condition)
        if len(means) == 1:
            axes.plot(place, means.mean(axis=1).item(), **style)
            axes.vlines(place, *band, color=style["color"], alpha=0.5)
        else:
            axes.plot(means.mean(axis=1), **style)
            axes.fill_between(means.index, *band, **band_style(condition))
    gaps = np.diff(np.unique(episodes["update"]))
    if not len(gaps):
        axes.set(xlabel="final models", xticks=[], xlim=(-1, len(conditions)))
    elif gaps[-1] > 2 * gaps[0]:  # or the early snapshots would lie on top of each other
        axes.set(xlabel="updates", xscale="log")
    else:
        axes.set(xlabel="updates", xlim=(0, None))
