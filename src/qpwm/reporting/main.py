"""`table_main`: each method's planning success beside the yardsticks, and its IQD."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from qpwm.domains import SUITE
from qpwm.reporting.results import Results, select
from qpwm.reporting.table import Table, exactly, pivot, row
from qpwm.settings import YARDSTICKS

FOCUS = "qp"  # the paper's contrasts set this condition against each of the others

_HEADINGS = {
    "success": "success",
    "success_cued": "cued",
    "success_uncued": "uncued",
    "timeout": "time-outs",
    "curve_area": "curve area",
    "iqd": "IQD",
    "iqd_difference": f"IQD minus {FOCUS}'s",
    "latent_scale": "mean latent distance",
    "open_loop_observation_mse": "open-loop observation MSE",
    "open_loop_reward_mse": "open-loop reward MSE",
}
_NOTES = [
    "Brackets are 95% bootstrap intervals over seeds, then episodes; contrasts are paired.",
    "Cued episodes start by showing the cue; in Key-Box and CartPole all count as cued. "
    "Time-outs reach the horizon with no ending and no success. "
    "Curve area is the mean success of evenly spaced snapshots, on the splits that they played.",
    "memoryless is a proved upper bound. On shift it averages over all hidden values, and "
    "simulator-cem and optimal start from a prior over all of them. "
    "CartPole's optimal is a fixed controller.",
]
_SUITE_NOTES = ["A mean over domains weighs them equally. On delay it leaves out CartPole."]


def main_table(results: Results) -> Table:
    domains = results.values("domain")
    means = suites(domains)
    found = [one for name, members in means.items() for one in contrasts(results, name, members)]
    for domain in domains:
        found += planning(results, domain)
        found += contrasts(results, domain, [domain])
        found += _geometry(results, domain)
    rows = pd.DataFrame(found).assign(**results.stamp())

    views = {}
    for domain, own in rows.groupby("domain", sort=False):
        in_points = own["quantity"].str.endswith("_points")
        named = own[~in_points].replace({"quantity": _HEADINGS})
        for split, cells in named.groupby("split", sort=False):
            if split:
                views[f"{domain}, {split}"] = pivot(cells, "condition", "quantity")
                continue
            cells = cells.replace({"condition": {f"-minus-{FOCUS}$": ""}}, regex=True)
            views[f"{domain}, latent geometry and prediction"] = pivot(
                cells, "condition", "quantity", digits=3
            )
        for quantity, points in own[in_points].groupby("quantity", sort=False):
            what = "success" if quantity == "contrast_points" else "curve area"
            views[f"{domain}, {what} contrasts in points"] = pivot(points, "condition", "split", 1)
    notes = results.notes() + _NOTES + _SUITE_NOTES * bool(means)
    return Table("Planning success and latent geometry", rows, views, notes)


def suites(domains: list[str]) -> dict[str, list[str]]:
    """The paper's names go only to the paper's sets of domains."""
    named = {
        "suite": list(SUITE),
        "suite-without-miniworld": [name for name in SUITE if name != "miniworld"],
    }
    whole = {name: members for name, members in named.items() if set(members) <= set(domains)}
    return whole or ({"chosen-domains": domains} if len(domains) > 1 else {})


def planning(results: Results, domain: str) -> Iterator[dict[str, Any]]:
    for split in results.splits(domain):
        yardsticks = select(results.yardsticks, domain=domain, split=split)
        for condition in [*results.values("condition"), *YARDSTICKS]:
            key = domain, condition, split
            if condition == "memoryless":
                yield row("success", *key, exactly(yardsticks["memoryless"].iloc[0]))
                continue
            if condition in YARDSTICKS:
                curve, final = None, select(yardsticks, condition=condition)
            else:
                curve = select(results.episodes, domain=domain, condition=condition, split=split)
                final = select(curve, update=results.updates)
            success, cued = results.matched(final, "success"), results.matched(final, "cued") > 0
            yield row("success", *key, results.interval(success))
            yield row("success_cued", *key, results.interval(success, cued))
            yield row("success_uncued", *key, results.interval(success, ~cued))
            yield row("timeout", *key, results.mean(final, "timeout"))
            if curve is not None and _is_curve(results, curve):
                yield row("curve_area", *key, results.mean(curve, "success"))


def contrasts(results: Results, name: str, domains: list[str]) -> Iterator[dict[str, Any]]:
    """With equal weight on each of the domains that has the split."""
    for split in results.values("split"):
        curves = [select(results.episodes, domain=domain, split=split) for domain in domains]
        curves = [curve for curve in curves if len(curve)]
        measures = {"contrast_points": [select(curve, update=results.updates) for curve in curves]}
        if all(_is_curve(results, curve) for curve in curves):
            measures["curve_area_points"] = curves
        for quantity, tasks in measures.items():
            gaps = [dict(_gaps(results, episodes, "success")) for episodes in tasks]
            for other in gaps[0] if gaps else ():
                points = results.interval(100 * np.concatenate([task[other] for task in gaps]))
                yield row(quantity, name, f"{FOCUS}-minus-{other}", split, points)


def _geometry(results: Results, domain: str) -> Iterator[dict[str, Any]]:
    finals = select(results.diagnostics, domain=domain, update=results.updates)
    for condition, own in finals.groupby("condition", sort=False):
        yield row("iqd", domain, condition, "", results.mean(own, "iqd"))
    for other, gaps in _gaps(results, finals, "iqd"):
        yield row("iqd_difference", domain, f"{other}-minus-{FOCUS}", "", results.interval(-gaps))
    for condition, own in finals.groupby("condition", sort=False):
        for quantity in ("latent_scale", "open_loop_observation_mse", "open_loop_reward_mse"):
            yield row(quantity, domain, condition, "", exactly(own[quantity].mean(skipna=False)))


def _is_curve(results: Results, episodes: pd.DataFrame) -> bool:
    """Whether every snapshot played these episodes' split."""
    return episodes["update"].nunique() == len(results.values("update"))


def _gaps(results: Results, rows: pd.DataFrame, column: str) -> Iterator[tuple[str, np.ndarray]]:
    """FOCUS minus each other condition, matched by seed and episode."""
    matched = {c: results.matched(own, column) for c, own in rows.groupby("condition", sort=False)}
    if (focus := matched.pop(FOCUS, None)) is not None:
        yield from ((other, focus - values) for other, values in matched.items())
