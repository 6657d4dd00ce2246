"""`table_sensitivity` and `figure_sensitivity`: every method at every KL weight, on validation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.metrics.selection import best_candidate
from qpwm.plotting import canvas
from qpwm.study.reports import chance
from qpwm.study.reports.main import FOCUS, gaps_to_focus, iqd_contrasts
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Table, exactly, pivot, row

MEAN = "mean of all"
_HEADINGS = {
    "success": "validation success",
    "success_cued": "validation success, cued episodes",
    "timeout": "validation time-outs",
    "curve_area": "validation curve area",
    **chance.HEADINGS,
}
_CONTRASTS = {
    "contrast_points": ("success contrasts in points", 1),
    "iqd_difference": ("IQD contrasts", 3),
}


def sensitivity_table(results: Results) -> Table:
    rows = _rows(results)
    success = select(rows, quantity="success")
    best = best_candidate(select(success, condition=MEAN).set_index("kl_weight")["value"].to_dict())
    labelled = rows.assign(weight=[f"KL weight {weight:g}" for weight in rows["kl_weight"]])
    views = {
        heading: pivot(select(labelled, quantity=quantity), "condition", "weight", digits=3)
        for quantity, heading in _HEADINGS.items()
    }
    ranks = select(labelled, quantity="success").query("condition != @MEAN").round({"value": 9})
    ranks["value"] = ranks.groupby("weight")["value"].rank(method="min", ascending=False)
    ranks = ranks.assign(ci_low=np.nan, ci_high=np.nan)
    views["rank by validation success"] = pivot(ranks, "condition", "weight", digits=0)
    for quantity, (heading, digits) in _CONTRASTS.items():
        if len(own := select(labelled, quantity=quantity)):
            views[heading] = pivot(own, "condition", "weight", digits)
    rule = (
        f"The best mean validation success is at KL weight {best:g}; a tie goes to the smaller "
        "weight. Nothing else here enters that choice, and no held-out split was played."
    )
    title = f"Sensitivity to the KL weight on {results.values('domain')[0]}"
    return Table(
        title, rows.assign(**results.stamp()), views, [*results.notes(), chance.NOTE, rule]
    )


def sensitivity_figure(results: Results) -> Figure:
    rows, quantities = _rows(results).sort_values("kl_weight"), ["success", "curve_area", "iqd"]
    weights = sorted(results.values("kl_weight"))
    figure, (panels,) = canvas(1, len(quantities))
    for axes, quantity in zip(panels, quantities, strict=True):
        for condition in results.values("condition"):
            values = select(rows, quantity=quantity, condition=condition)["value"]
            axes.plot(values.to_numpy(), **line_style(condition))
        axes.set_xticks(range(len(weights)), [f"{weight:g}" for weight in weights])
        axes.set(xlabel="KL weight", ylabel=_HEADINGS[quantity], ylim=(-0.02, 1.02))
    chance.mark_chance(panels[-1], results.diagnostics)
    return finish(figure, results, f"Sensitivity to the KL weight on {results.values('domain')[0]}")


def _rows(results: Results) -> pd.DataFrame:
    (domain,), (split,), rows = results.values("domain"), results.values("split"), []
    for weight in results.values("kl_weight"):
        found = []
        for condition in results.values("condition"):
            curve = select(results.episodes, kl_weight=weight, condition=condition)
            final = select(curve, update=results.updates)
            diagnostics = select(
                results.diagnostics, kl_weight=weight, condition=condition, update=results.updates
            )
            success = results.matched(final, "success")
            for quantity, figure in {
                "success": results.interval(success),
                "success_cued": results.interval(success, results.matched(final, "cued") > 0),
                "timeout": results.mean(final, "timeout"),
                "curve_area": results.mean(curve, "success"),
            }.items():
                found.append(row(quantity, domain, condition, split, figure))
            found += chance.iqd_rows(results, diagnostics, domain, condition, split)
        for quantity in _HEADINGS:
            mean = np.mean([one["value"] for one in found if one["quantity"] == quantity])
            found.append(row(quantity, domain, MEAN, split, exactly(float(mean))))
        rows += [one | {"kl_weight": weight} for one in (*found, *_contrasts(results, weight))]
    return pd.DataFrame(rows)


def _contrasts(results: Results, weight: float) -> Iterator[dict[str, Any]]:
    (domain,), (split,) = results.values("domain"), results.values("split")
    for other, gaps in gaps_to_focus(results, results.final(kl_weight=weight), "success"):
        points = results.interval(100 * gaps)
        yield row("contrast_points", domain, f"{FOCUS}-minus-{other}", split, points)
    finals = select(results.diagnostics, kl_weight=weight, update=results.updates)
    yield from iqd_contrasts(results, finals, domain, split)
