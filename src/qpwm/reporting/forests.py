"""`figure_contrasts` and `figure_controls`: forest plots."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qpwm.reporting.main import FOCUS, contrasts, suites
from qpwm.reporting.results import Results, select
from qpwm.reporting.style import canvas, finish, line_style
from qpwm.reporting.variants import parents, variant_rows

_BARS = "Bars are 95% bootstrap intervals."


def contrasts_figure(results: Results) -> Figure:
    domains, splits = results.values("domain"), results.values("split")
    groups = {domain: [domain] for domain in domains} | dict(list(suites(domains).items())[:1])
    rows = pd.DataFrame(
        one for name, own in groups.items() for one in contrasts(results, name, own)
    )
    others = [name for name in results.values("condition") if name != FOCUS]
    height = 1.2 + len(groups) * (0.2 + 0.1 * len(others))
    figure, (panels,) = canvas(1, len(splits), height)
    for split, axes in zip(splits, panels, strict=True):
        for i, other in enumerate(others):
            key = {"quantity": "contrast_points", "condition": f"{FOCUS}-minus-{other}"}
            own = select(rows, split=split, **key)
            places = np.array([list(groups).index(name) for name in own["domain"]])
            offset = 0.7 * ((i + 0.5) / len(others) - 0.5)
            _draw(axes, own, places + offset, other, f"{FOCUS} minus {other}")
        axes.axvline(0, color="black", lw=0.7)
        axes.set(title=split, xlabel="difference in success (points)")
    _name_rows(panels, list(groups))
    return finish(figure, results, f"Paired contrasts: right of 0, {FOCUS} is ahead", _BARS)


def controls_figure(results: Results) -> Figure:
    domains, splits, names = (results.values(key) for key in ("domain", "split", "condition"))
    rows, family = variant_rows(results, []), dict(parents(results))
    figure, panels = canvas(len(domains), len(splits) + 1, 1.2 + 0.24 * len(names))
    for domain, own_panels in zip(domains, panels, strict=True):
        for split, axes in zip([*splits, ""], own_panels, strict=True):
            cells = select(rows, domain=domain, split=split, quantity="success" if split else "iqd")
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
            axes.set(title=f"{domain}, {split or 'latent'}", xlim=(-0.04, 1.04))
            axes.set_xlabel("success" if split else "IQD")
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
