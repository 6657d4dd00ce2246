"""`figure_contrasts` and `figure_controls`: forest plots."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qpwm.metrics.selection import SUCCESS
from qpwm.plotting import canvas
from qpwm.study.reports.chance import mark_chance
from qpwm.study.reports.main import FOCUS, QUANTITIES, contrasts, suites
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.variants import parents, variant_rows

_BARS = "Bars are 95% bootstrap intervals."


def contrasts_figure(results: Results) -> Figure:
    domains, splits = results.values("domain"), results.values("split")
    by_return = [domain for domain in domains if results.measure(domain) != SUCCESS]
    shared = {domain: [domain] for domain in domains if domain not in by_return}
    shared |= dict(list(suites(results).items())[:1])
    # Returns differ in their units, so each such task has a row of panels to itself.
    blocks = [shared] * bool(shared) + [{domain: [domain]} for domain in by_return]
    others = [name for name in results.values("condition") if name != FOCUS]
    heights = [1.2 + len(groups) * (0.2 + 0.1 * len(others)) for groups in blocks]
    figure, panels = canvas(len(blocks), len(splits), float(np.mean(heights)))
    panels[0, 0].get_gridspec().set_height_ratios(heights)
    for groups, own_panels in zip(blocks, panels, strict=True):
        _contrast_panels(results, groups, others, own_panels)
    return finish(figure, results, f"Paired contrasts: right of 0, {FOCUS} is ahead", _BARS)


def _contrast_panels(
    results: Results, groups: dict[str, list[str]], others: list[str], panels: np.ndarray
) -> None:
    measure = results.measure(next(iter(groups)))
    rows = pd.DataFrame(
        one for name, own in groups.items() for one in contrasts(results, name, own)
    )
    for split, axes in zip(results.values("split"), panels, strict=True):
        for i, other in enumerate(others):
            key = {"quantity": QUANTITIES[measure].contrast, "condition": f"{FOCUS}-minus-{other}"}
            own = select(rows, split=split, **key)
            places = np.array([list(groups).index(name) for name in own["domain"]])
            offset = 0.7 * ((i + 0.5) / len(others) - 0.5)
            _draw(axes, own, places + offset, other, f"{FOCUS} minus {other}")
        unit = "success (points)" if measure == SUCCESS else "return"
        axes.locator_params(axis="x", nbins=6)
        axes.axvline(0, color="black", lw=0.7)
        axes.set(title=split, xlabel=f"lead in {unit}")
    limits = [axes.get_xlim() for axes in panels]
    for axes in panels:
        axes.set_xlim(np.min(limits), np.max(limits))
    _name_rows(panels, list(groups))


def controls_figure(results: Results) -> Figure:
    domains, splits, names = (results.values(key) for key in ("domain", "split", "condition"))
    rows, family = variant_rows(results, []), dict(parents(results))
    figure, panels = canvas(len(domains), len(splits) + 1, 1.2 + 0.24 * len(names))
    for domain, own_panels in zip(domains, panels, strict=True):
        level = QUANTITIES[results.measure(domain)].level
        for split, axes in zip([*splits, ""], own_panels, strict=True):
            cells = select(rows, domain=domain, split=split, quantity=level if split else "iqd")
            for place, name in enumerate(names):
                method = family.get(name, name)
                _draw(
                    axes,
                    select(cells, condition=name),
                    np.array([place]),
                    method,
                    method,
                    name != method,
                )
            axes.set(title=f"{domain}, {split or 'latent'}", xlabel=level if split else "IQD")
            if level == SUCCESS or not split:
                axes.set_xlim(-0.04, 1.04)
        mark_chance(own_panels[-1], select(results.diagnostics, domain=domain), vertical=True)
        _name_rows(own_panels, names)
    return finish(figure, results, "Controls (hollow) and the methods that they vary", _BARS)


def _draw(
    axes: Axes,
    rows: pd.DataFrame,
    places: np.ndarray,
    method: str,
    label: str,
    hollow: bool = False,
) -> None:
    if len(rows):
        style: dict[str, Any] = line_style(method) | {"label": None if hollow else label}
        axes.hlines(places, rows["ci_low"], rows["ci_high"], color=style["color"], lw=1.2)
        axes.plot(rows["value"], places, ls="", mfc="white" if hollow else None, **style)


def _name_rows(panels: np.ndarray, names: list[str]) -> None:
    for axes in panels:
        axes.set_yticks(range(len(names)), names if axes is panels[0] else [""] * len(names))
        axes.set_ylim(len(names) - 0.5, -0.5)
