"""`table_main`: each method's planning success beside the reference policies, and its IQD."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qpwm.envs import ENVS
from qpwm.metrics.selection import RETURN, SUCCESS
from qpwm.study.config.settings import REFERENCE_POLICIES
from qpwm.study.config.suite import SUITE
from qpwm.study.reports import chance
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.table import Table, exactly, pivot, row

FOCUS = "qp"  # the paper's contrasts set this condition against each of the others

_HEADINGS = {
    "success": "success",
    "success_cued": "cued",
    "success_uncued": "uncued",
    "timeout": "time-outs",
    "curve_area": "curve area",
    "return": "return",
    "return_area": "curve area",
    **chance.HEADINGS,
    "iqd_difference": f"IQD minus {FOCUS}'s",
    "latent_scale": "mean latent distance",
    "open_loop_observation_mse": "open-loop observation MSE",
    "open_loop_reward_mse": "open-loop reward MSE",
}


class Quantities(NamedTuple):
    level: str
    area: str
    contrast: str
    area_contrast: str
    unit: int  # of the contrasts


QUANTITIES = {
    SUCCESS: Quantities("success", "curve_area", "contrast_points", "curve_area_points", 100),
    RETURN: Quantities("return", "return_area", "contrast_return", "contrast_return_area", 1),
}
CONTRASTS = {  # heading, decimals
    "contrast_points": ("success contrasts in points", 1),
    "curve_area_points": ("curve area contrasts in points", 1),
    "contrast_return": ("return contrasts", 2),
    "contrast_return_area": ("curve area contrasts", 2),
}
_NOTES = [
    "Brackets are 95% bootstrap intervals over seeds, then episodes; contrasts are paired.",
    "Time-outs reach the horizon with no ending and no success. "
    "Curve area is the mean over evenly spaced snapshots, on the splits that they played.",
    chance.NOTE,
]
_REFERENCE_NOTES = {
    "optimal": "Cued episodes start by showing the cue; in Key-Box and CartPole all count as cued. "
    "memoryless is a proved upper bound. On shift, the reference policies are not told "
    "which hidden value is the held-out one. "
    "CartPole's optimal is a fixed controller.",
    "solver": "solver acts on the exact belief, greedily in discounted values, which may be a "
    "point-based bound.",
}
_RETURN_NOTE = (
    "A task that defines no success has its return instead: the undiscounted sum of an episode's "
    "rewards. No mean over domains includes it."
)
_SUITE_NOTES = ["A mean over domains weighs them equally. On delay it leaves out CartPole."]


def main_table(results: Results) -> Table:
    domains = results.values("domain")
    means = suites(results)
    found = [one for name, members in means.items() for one in contrasts(results, name, members)]
    for domain in domains:
        found += planning(results, domain)
        found += contrasts(results, domain, [domain])
        found += _geometry(results, domain)
    rows = pd.DataFrame(found).assign(**results.stamp())

    views, success = {}, select(rows, quantity="success")
    if success["domain"].nunique() > 1:
        for split, own in success[~success["condition"].isin(REFERENCE_POLICIES)].groupby(
            "split", sort=False
        ):
            views[f"success on {split}"] = pivot(own, "domain", "condition")
    for domain, own in rows.groupby("domain", sort=False):
        in_points = own["quantity"].isin(CONTRASTS)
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
            heading, digits = CONTRASTS[quantity]
            views[f"{domain}, {heading}"] = pivot(points, "condition", "split", digits)
    notes = results.notes() + _NOTES
    notes += [note for name, note in _REFERENCE_NOTES.items() if name in set(rows["condition"])]
    notes += _SUITE_NOTES * bool(means) + [_RETURN_NOTE] * ("return" in set(rows["quantity"]))
    return Table("Planning success and latent geometry", rows, views, notes)


def suites(results: Results) -> dict[str, list[str]]:
    """The paper's names go only to the paper's sets of domains."""
    domains = [name for name in results.values("domain") if results.measure(name) == SUCCESS]
    named = {
        "suite": list(SUITE),
        "suite-without-miniworld": [name for name in SUITE if name != "miniworld"],
    }
    whole = {name: members for name, members in named.items() if set(members) <= set(domains)}
    return whole or ({"chosen-domains": domains} if len(domains) > 1 else {})


def planning(results: Results, domain: str) -> Iterator[dict[str, Any]]:
    measure = results.measure(domain)
    for split in results.splits(domain):
        references = select(results.references, domain=domain, split=split)
        for condition in [*results.values("condition"), *REFERENCE_POLICIES]:
            key = domain, condition, split
            if condition == "memoryless" and domain in ENVS:
                yield row("success", *key, exactly(references["memoryless"].iloc[0]))
                continue
            if condition in REFERENCE_POLICIES:
                curve, final = None, select(references, condition=condition)
            else:
                curve = select(results.episodes, domain=domain, condition=condition, split=split)
                final = select(curve, update=results.updates)
            if curve is not None or len(final):  # not every task has every one
                yield from scores(results, final, key)
            if curve is not None and _is_curve(results, curve):
                yield row(QUANTITIES[measure].area, *key, results.mean(curve, measure))


def scores(
    results: Results, final: pd.DataFrame, key: tuple[str, str, str]
) -> Iterator[dict[str, Any]]:
    """Of the last episodes of one domain, condition and split."""
    values = results.matched(final, measure := results.measure(key[0]))
    yield row(QUANTITIES[measure].level, *key, results.interval(values))
    if key[0] in ENVS:  # a custom task marks no cue
        cued = results.matched(final, "cued") > 0
        yield row("success_cued", *key, results.interval(values, cued))
        yield row("success_uncued", *key, results.interval(values, ~cued))
    if measure == SUCCESS:
        yield row("timeout", *key, results.mean(final, "timeout"))


def contrasts(results: Results, name: str, domains: list[str]) -> Iterator[dict[str, Any]]:
    """With equal weight on each of the domains that has the split."""
    names = QUANTITIES[measure := results.measure(domains[0])]
    for split in results.values("split"):
        curves = [select(results.episodes, domain=domain, split=split) for domain in domains]
        curves = [curve for curve in curves if len(curve)]
        measures = {names.contrast: [select(curve, update=results.updates) for curve in curves]}
        if all(_is_curve(results, curve) for curve in curves):
            measures[names.area_contrast] = curves
        for quantity, tasks in measures.items():
            gaps = [dict(gaps_to_focus(results, episodes, measure)) for episodes in tasks]
            for other in gaps[0] if gaps else ():
                points = results.interval(
                    names.unit * np.concatenate([task[other] for task in gaps])
                )
                yield row(quantity, name, f"{FOCUS}-minus-{other}", split, points)


def _geometry(results: Results, domain: str) -> Iterator[dict[str, Any]]:
    finals = select(results.diagnostics, domain=domain, update=results.updates)
    for condition, own in finals.groupby("condition", sort=False):
        yield from chance.iqd_rows(results, own, domain, condition)
    yield from iqd_contrasts(results, finals, domain, "")
    for condition, own in finals.groupby("condition", sort=False):
        for quantity in ("latent_scale", "open_loop_observation_mse", "open_loop_reward_mse"):
            yield row(quantity, domain, condition, "", exactly(own[quantity].mean(skipna=False)))


def iqd_contrasts(
    results: Results, finals: pd.DataFrame, domain: str, split: str
) -> Iterator[dict[str, Any]]:
    for other, gaps in gaps_to_focus(results, finals, "iqd"):
        name = f"{other}-minus-{FOCUS}"
        yield row("iqd_difference", domain, name, split, results.interval(-gaps))


def _is_curve(results: Results, episodes: pd.DataFrame) -> bool:
    """Whether every snapshot played these episodes' split."""
    return episodes["update"].nunique() == len(results.values("update"))


def gaps_to_focus(
    results: Results, rows: pd.DataFrame, column: str
) -> Iterator[tuple[str, np.ndarray]]:
    """FOCUS minus each other condition, matched by seed and episode."""
    matched = {c: results.matched(own, column) for c, own in rows.groupby("condition", sort=False)}
    if (focus := matched.pop(FOCUS, None)) is not None:
        yield from ((other, focus - values) for other, values in matched.items())
