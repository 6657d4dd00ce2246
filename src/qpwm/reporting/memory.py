"""`table_memory` and `figure_memory`: what imagination keeps of the cue, by depth."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qpwm.reporting import chance
from qpwm.reporting.results import Results, select
from qpwm.reporting.style import canvas, finish, line_style
from qpwm.reporting.table import Table, pivot, row

_HEADINGS = {
    "observation_mse": "observation MSE",
    "goal_probe_accuracy": "linear goal recovery",
    "iqd": "IQD",
    "terminal_choice_error": "terminal-choice error",
    "timeout": "of which time-outs",
}
_TITLE = "Memory of the cue in imagination"
_UNRECORDED = "This audit did not record its chance level. Run it again with --forcerun to have it."


def memory_table(results: Results) -> Table:
    rows, views = pd.DataFrame(_rows(results, results.audit)).assign(**results.stamp()), {}
    for (domain, condition), own in _named(rows).groupby(["domain", "condition"], sort=False):
        guess = select(results.audit, domain=domain)["goal_probe_chance"].iloc[0]
        heading = f"{domain}, {condition} (a constant guess recovers {guess:.2f})"
        views[heading] = pivot(own, "depth", "quantity", digits=3)
    return Table(_TITLE, rows, views, _notes(results))


def memory_sensitivity_table(results: Results) -> Table:
    """The first and last depth, for the models of the KL sweep."""
    depths = results.audit["depth"]
    ends = results.audit[depths.isin([depths.min(), depths.max()])]
    rows = pd.DataFrame(
        one | {"kl_weight": weight}
        for weight, own in ends.groupby("kl_weight")
        for one in _rows(results, own)
    ).assign(**results.stamp())
    views = {
        f"{name}, KL weight {weight:g}": pivot(own, "depth", "quantity", digits=3)
        for (name, weight), own in _named(rows).groupby(["condition", "kl_weight"])
    }
    return Table(f"{_TITLE}, by KL weight", rows, views, _notes(results))


def memory_figure(results: Results) -> Figure:
    domains, quantities = results.values("domain"), list(_HEADINGS)[:-1]
    figure, panels = canvas(len(domains), len(quantities))
    for domain, own_panels in zip(domains, panels, strict=True):
        audit = select(results.audit, domain=domain)
        for quantity, axes in zip(quantities, own_panels, strict=True):
            for condition, own in audit.groupby("condition", sort=False):
                seeds, style = own.groupby("depth")[quantity], line_style(condition)
                axes.plot(mean := seeds.mean(), **style)
                axes.fill_between(
                    mean.index, seeds.min(), seeds.max(), color=style["color"], alpha=0.12, lw=0
                )
            axes.set(title=domain, xlabel="imagined steps", ylabel=_HEADINGS[quantity])
            top = axes.get_ylim()[1] if quantity == "observation_mse" else 1
            axes.set_ylim(-0.03 * top, 1.03 * top)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5]))
        guess = audit["goal_probe_chance"].iloc[0]
        own_panels[1].axhline(guess, color="black", lw=0.7, ls=":", label="constant guess")
        if len(levels := audit.groupby("depth")["iqd_chance"].mean().dropna()):
            own_panels[2].plot(levels, **chance.STYLE)
    return finish(figure, results, f"{_TITLE}: mean and range over seeds", intervals=False)


def _rows(results: Results, audit: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each depth, and then the paired change from the first to the last."""
    for (domain, condition), own in audit.groupby(["domain", "condition"], sort=False):
        for quantity in _HEADINGS:
            if own[quantity].isna().all():  # a decoder-free model predicts no observation
                continue
            values = {depth: results.matched(at, quantity) for depth, at in own.groupby("depth")}
            for depth, at in values.items():
                key = domain, condition, f"depth-{depth}"
                figures = (
                    chance.iqd_rows(results, select(own, depth=depth), *key)
                    if quantity == "iqd"
                    else [row(quantity, *key, results.interval(at))]
                )
                yield from (figure | {"depth": depth} for figure in figures)
            first, last = min(values), max(values)
            change = results.interval(values[last] - values[first])
            yield row(quantity, domain, condition, f"depth-{last}-minus-depth-{first}", change)


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    depths = rows["split"].str.replace("depth-", "").str.replace("-", " ")
    return rows.assign(depth=depths).replace({"quantity": _HEADINGS | chance.HEADINGS})


def _notes(results: Results) -> list[str]:
    sizes = results.settings["memory"]
    note = (
        "A model sees an episode up to its cue, then imagines the recorded actions that follow. "
        f"Half of {sizes['episodes']:,} episodes fit the probe, and the others are measured. In "
        f"{sizes['choices']} of those the agent goes on from the imagined state, and errs unless "
        "it succeeds. Brackets are 95% bootstrap intervals over seeds."
    )
    unrecorded = bool(results.audit["iqd_chance"].isna().any())
    return [*results.notes(), note, chance.NOTE, *[_UNRECORDED] * unrecorded]
