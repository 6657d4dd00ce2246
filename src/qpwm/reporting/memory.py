"""`table_memory` and `figure_memory`: what imagination keeps of the cue, by depth."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qpwm.reporting.results import Results, select
from qpwm.reporting.style import canvas, finish, line_style
from qpwm.reporting.table import Table, exactly, pivot, row

_HEADINGS = {
    "observation_mse": "observation MSE",
    "goal_probe_accuracy": "linear goal recovery",
    "iqd": "IQD",
    "terminal_choice_error": "terminal-choice error",
    "timeout": "of which time-outs",
}
_TITLE = "Memory of the cue in imagination"


def memory_table(results: Results) -> Table:
    found, views = [], {}
    keys = ["domain", "condition", "depth"]
    for (domain, condition, depth), own in results.audit.groupby(keys, sort=False):
        for quantity in _HEADINGS:
            measured = own[quantity].notna().any()  # a decoder-free model predicts no observation
            figure = results.mean(own, quantity) if measured else exactly(float("nan"))
            found.append(
                row(quantity, domain, condition, f"depth-{depth}", figure) | {"depth": depth}
            )
    rows = pd.DataFrame(found).assign(**results.stamp())
    for (domain, condition), own in rows.replace({"quantity": _HEADINGS}).groupby(
        keys[:2], sort=False
    ):
        chance = select(results.audit, domain=domain)["goal_probe_chance"].iloc[0]
        heading = f"{domain}, {condition} (a constant guess recovers {chance:.2f})"
        views[heading] = pivot(own, "depth", "quantity", digits=None)
    sizes = results.settings["memory"]
    note = (
        "A model sees an episode up to its cue, then imagines the recorded actions that follow. "
        f"Half of {sizes['episodes']:,} episodes fit the probe, and the others are measured. In "
        f"{sizes['choices']} of those the agent goes on from the imagined state, and errs unless "
        "it succeeds. Brackets are 95% bootstrap intervals over seeds."
    )
    return Table(_TITLE, rows, views, [*results.notes(), note])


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
        chance = audit["goal_probe_chance"].iloc[0]
        own_panels[1].axhline(chance, color="black", lw=0.7, ls=":", label="constant guess")
    return finish(figure, results, f"{_TITLE}: mean and range over seeds")
