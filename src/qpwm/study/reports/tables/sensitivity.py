"""`table_sensitivity` and `figure_sensitivity`: every method at every KL weight, on validation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.metrics.selection import best_candidate
from qpwm.plotting import canvas
from qpwm.study.reports.declarations import Needs, Report
from qpwm.study.reports.methods import FOCUS
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared import chance
from qpwm.study.reports.shared.performance import gaps_to_focus, iqd_contrasts
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Row, Table, contrast_row, exactly, pivot, row
from qpwm.study.workflow.layout import sensitivity_runs

TABLE = Report(
    "Sensitivity to the KL weight",
    "The best mean over all methods is the weight to set, and the contrasts feed the KL column of "
    "the claims.",
    needs=lambda settings: Needs(sensitivity_runs(settings)),
    varying=["kl_weight"],
)
FIGURE = TABLE._replace(
    title="Every method at every KL weight",
    guide="Where two lines cross, the weight decides which method wins.",
)

_MEAN = "mean of all"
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


def table(results: Results) -> Table:
    """Tabulate every method at every KL weight, and name the weight with the best mean."""
    rows = _rows(results)
    success = select(rows, quantity="success")
    best = best_candidate(
        select(success, condition=_MEAN).set_index("kl_weight")["value"].to_dict()
    )
    labelled = rows.assign(weight=[f"KL weight {weight:g}" for weight in rows["kl_weight"]])
    views = {
        heading: pivot(select(labelled, quantity=quantity), "condition", "weight", digits=3)
        for quantity, heading in _HEADINGS.items()
    }
    ranks = select(labelled[labelled["condition"] != _MEAN], quantity="success").round({"value": 9})
    ranks["value"] = ranks.groupby("weight")["value"].rank(method="min", ascending=False)
    ranks = ranks.assign(ci_low=np.nan, ci_high=np.nan)
    views["rank by validation success"] = pivot(ranks, "condition", "weight", digits=0)
    for quantity, (heading, digits) in _CONTRASTS.items():
        if len(cells := select(labelled, quantity=quantity)):
            views[heading] = pivot(cells, "condition", "weight", digits)
    rule = (
        f"The best mean validation success is at KL weight {best:g}; a tie goes to the smaller "
        "weight. Nothing else here enters that choice, and no held-out split was played."
    )
    title = f"{TABLE.title} on {results.values('domain')[0]}"
    return Table(
        title, rows.assign(**results.stamp()), views, [*results.notes(), chance.NOTE, rule]
    )


def figure(results: Results) -> Figure:
    """Plot each method's success, curve area and IQD against the KL weight."""
    rows, quantities = _rows(results).sort_values("kl_weight"), ["success", "curve_area", "iqd"]
    weights = sorted(results.values("kl_weight"))
    drawn, (panels,) = canvas(1, len(quantities))
    for axes, quantity in zip(panels, quantities, strict=True):
        for condition in results.values("condition"):
            values = select(rows, quantity=quantity, condition=condition)["value"]
            axes.plot(values.to_numpy(), **line_style(condition))
        axes.set_xticks(range(len(weights)), [f"{weight:g}" for weight in weights])
        axes.set(xlabel="KL weight", ylabel=_HEADINGS[quantity], ylim=(-0.02, 1.02))
    chance.mark_chance(panels[-1], results.diagnostics)
    return finish(drawn, results, f"{TABLE.title} on {results.values('domain')[0]}")


def _rows(results: Results) -> pd.DataFrame:
    """Gather, at each KL weight, every method's scores, their means, and QP's contrasts."""
    (domain,), (split,), rows = results.values("domain"), results.values("split"), []
    for weight in results.values("kl_weight"):
        found: list[Row] = []
        for condition in results.values("condition"):
            found += _method_rows(results, weight, domain, condition, split)
        for quantity in _HEADINGS:
            mean = np.mean([score["value"] for score in found if score["quantity"] == quantity])
            found.append(row(quantity, domain, _MEAN, split, exactly(float(mean))))
        found += _contrast_rows(results, weight, domain, split)
        rows += [score | {"kl_weight": weight} for score in found]
    return pd.DataFrame(rows)


def _method_rows(
    results: Results, weight: float, domain: str, condition: str, split: str
) -> Iterator[Row]:
    """Yield one method's success, time-outs, curve area and IQD at one KL weight."""
    key = domain, condition, split
    curve = select(results.episodes, kl_weight=weight, condition=condition)
    final = select(curve, update=results.updates)
    success, cued = results.matched(final, "success"), results.matched(final, "cued") > 0
    yield row("success", *key, results.interval(success))
    yield row("success_cued", *key, results.interval(success, cued))
    yield row("timeout", *key, results.mean(final, "timeout"))
    yield row("curve_area", *key, results.mean(curve, "success"))
    models = results.final_diagnostics(kl_weight=weight, condition=condition)
    yield from chance.iqd_rows(results, models, *key)


def _contrast_rows(results: Results, weight: float, domain: str, split: str) -> Iterator[Row]:
    """Yield QP's contrasts with each other method at one KL weight, in success and in IQD."""
    for other, gaps in gaps_to_focus(results, results.final(kl_weight=weight), "success").items():
        points = results.interval(100 * gaps)
        yield contrast_row("contrast_points", domain, FOCUS, other, split, points)
    yield from iqd_contrasts(results, results.final_diagnostics(kl_weight=weight), domain, split)
