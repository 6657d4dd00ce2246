"""`figure_curves` and `figure_losses`: success, and the terms of the loss, as training goes on."""

from math import ceil

from matplotlib.figure import Figure

from qpwm.analysis.selection import SUCCESS
from qpwm.reporting.main import QUANTITIES
from qpwm.reporting.results import Results, select
from qpwm.reporting.style import YARDSTICK_DASHES, canvas, finish, line_style

_TERMS = ["observation", "reward", "continuation", "value", "kl", "consistency", "auxiliary"]


def curves_figure(results: Results) -> Figure:
    domains, splits = results.values("domain"), results.values("split")
    figure, panels = canvas(len(domains), len(splits))
    for domain, row in zip(domains, panels, strict=True):
        measure = results.measure(domain)
        for split, axes in zip(splits, row, strict=True):
            if split not in results.splits(domain):
                axes.remove()
                continue
            episodes = select(results.episodes, domain=domain, split=split)
            for condition, own in episodes.groupby("condition", sort=False):
                seeds = own.groupby(["update", "seed"])[measure].mean().unstack()
                style = line_style(condition)
                axes.plot(seeds.mean(axis=1), **style)
                band = seeds.min(axis=1), seeds.max(axis=1)
                axes.fill_between(seeds.index, *band, color=style["color"], alpha=0.12, lw=0)
                if len(seeds) == 1:  # only the final model played this split
                    axes.vlines(seeds.index, *band, color=style["color"], alpha=0.3)
            yardsticks = select(results.yardsticks, domain=domain, split=split)
            means = yardsticks.groupby("condition")[measure].mean()
            means["memoryless"] = yardsticks["memoryless"].iloc[0]
            for name, level in means.reindex(list(YARDSTICK_DASHES)).dropna().items():
                dashes = YARDSTICK_DASHES[name]
                axes.axhline(level, color="black", lw=0.7, ls=dashes, label=name, zorder=1)
            axes.set(title=f"{domain}, {split}", xlabel="updates", xlim=(0, None))
            if measure == SUCCESS:
                axes.set_ylim(-0.03, 1.03)
        row[0].set_ylabel(QUANTITIES[measure].level)
    return finish(figure, results, "Planning: mean and range over seeds")


def losses_figure(results: Results) -> Figure:
    domains = results.values("domain")
    terms = [term for term in _TERMS if term in set(results.losses["term"])]
    shape = (2, ceil(len(terms) / 2)) if len(domains) == 1 else (len(domains), len(terms))
    figure, panels = canvas(*shape)
    for domain, own_panels in zip(domains, panels.reshape(len(domains), -1), strict=True):
        for axes in own_panels[len(terms) :]:
            axes.remove()
        for term, axes in zip(terms, own_panels, strict=False):
            losses = select(results.losses, domain=domain, term=term)
            for condition, own in losses.groupby("condition", sort=False):
                curve = own.groupby("update")["value"].mean()
                axes.plot(curve, lw=1, markevery=max(1, len(curve) // 6), **line_style(condition))
            axes.set(title=f"{domain}, {term}", xlabel="updates")
            if len(losses) and losses["value"].min() > 0:
                axes.set_yscale("log")
            else:  # a log density can be negative
                axes.set_yscale("symlog", linthresh=0.01)
    return finish(figure, results, "Unweighted terms of the training loss: mean over seeds")
