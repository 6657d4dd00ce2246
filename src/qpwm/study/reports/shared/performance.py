"""Rows on how well each condition plans, and on how far QP is ahead of the others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from qpwm.envs import ENVS
from qpwm.metrics.selection import RETURN, SUCCESS
from qpwm.study.config.settings import REFERENCE_POLICIES
from qpwm.study.config.suite import SUITE
from qpwm.study.reports.methods import FOCUS
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.table import Row, contrast_row, exactly, row


class Quantities(NamedTuple):
    """What a table calls the figures that come from one measure, which is success or return."""

    level: str  # the final models' mean
    area: str  # the mean over snapshots
    contrast: str
    area_contrast: str
    unit: int  # what a contrast is multiplied by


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


def suites(results: Results) -> dict[str, list[str]]:
    """Name the sets of domains that contrasts are averaged over.

    They are the paper's two sets where the study has them, and else all domains with a success.
    """
    domains = [name for name in results.values("domain") if results.measure(name) == SUCCESS]
    papers = {
        "suite": list(SUITE),
        "suite-without-miniworld": [name for name in SUITE if name != "miniworld"],
    }
    whole = {name: members for name, members in papers.items() if set(members) <= set(domains)}
    return whole or ({"chosen-domains": domains} if len(domains) > 1 else {})


def planning_rows(results: Results, domain: str) -> Iterator[Row]:
    """Yield the scores of every condition and reference policy, on each split of a domain."""
    measure = results.measure(domain)
    for split in results.splits(domain):
        for condition in results.values("condition"):
            key = domain, condition, split
            curve = select(results.episodes, domain=domain, condition=condition, split=split)
            yield from score_rows(results, select(curve, update=results.updates), *key)
            if _played_by_every_snapshot(results, curve):
                yield row(QUANTITIES[measure].area, *key, results.mean(curve, measure))
        references = select(results.references, domain=domain, split=split)
        for policy in REFERENCE_POLICIES:
            if policy == "memoryless" and domain in ENVS:  # this one is a proved bound
                bound = exactly(references["memoryless"].iloc[0])
                yield row("success", domain, policy, split, bound)
            elif len(played := select(references, condition=policy)):
                yield from score_rows(results, played, domain, policy, split)


def score_rows(
    results: Results, episodes: pd.DataFrame, domain: str, condition: str, split: str
) -> Iterator[Row]:
    """Yield the success or return of some episodes, with its parts by cue and their time-outs."""
    key, measure = (domain, condition, split), results.measure(domain)
    values = results.matched(episodes, measure)
    yield row(QUANTITIES[measure].level, *key, results.interval(values))
    if domain in ENVS:  # a custom task marks no cue
        cued = results.matched(episodes, "cued") > 0
        yield row("success_cued", *key, results.interval(values, cued))
        yield row("success_uncued", *key, results.interval(values, ~cued))
    if measure == SUCCESS:
        yield row("timeout", *key, results.mean(episodes, "timeout"))


def focus_contrasts(results: Results, name: str, domains: list[str]) -> Iterator[Row]:
    """Yield QP's lead over each other condition on each split, as a mean over some domains.

    The domains that have the split weigh equally, and `name` stands for them in the rows.
    """
    measure = results.measure(domains[0])
    quantities = QUANTITIES[measure]
    for split in results.values("split"):
        curves = [select(results.episodes, domain=domain, split=split) for domain in domains]
        if not (curves := [curve for curve in curves if len(curve)]):
            continue
        played = {quantities.contrast: [select(curve, update=results.updates) for curve in curves]}
        if all(_played_by_every_snapshot(results, curve) for curve in curves):
            played[quantities.area_contrast] = curves
        for quantity, by_task in played.items():
            gaps = [gaps_to_focus(results, episodes, measure) for episodes in by_task]
            for other in gaps[0]:
                leads = quantities.unit * np.concatenate([of_task[other] for of_task in gaps])
                yield contrast_row(quantity, name, FOCUS, other, split, results.interval(leads))


def iqd_contrasts(
    results: Results, diagnostics: pd.DataFrame, domain: str, split: str
) -> Iterator[Row]:
    """Yield each other condition's IQD minus QP's."""
    for other, gaps in gaps_to_focus(results, diagnostics, "iqd").items():
        yield contrast_row("iqd_difference", domain, other, FOCUS, split, results.interval(-gaps))


def gaps_to_focus(results: Results, rows: pd.DataFrame, column: str) -> dict[str, np.ndarray]:
    """Subtract each other condition's column from QP's, by seed and episode, if QP was run."""
    matched = {
        condition: results.matched(of_condition, column)
        for condition, of_condition in rows.groupby("condition", sort=False)
    }
    if (focus := matched.pop(FOCUS, None)) is None:
        return {}
    return {other: focus - values for other, values in matched.items()}


def _played_by_every_snapshot(results: Results, episodes: pd.DataFrame) -> bool:
    """Say whether these episodes make a learning curve, and are not the final models' alone."""
    return episodes["update"].nunique() == len(results.values("update"))
