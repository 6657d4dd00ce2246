"""`table_leads`: every method against every other, by task and with each task left out."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval, resampled_means
from qpwm.metrics.few_seeds import widened
from qpwm.metrics.selection import SUCCESS
from qpwm.study.claims.claims import Key
from qpwm.study.claims.evidence import ALIGNED, BROKEN, Evidence
from qpwm.study.config.suite import INFORMED
from qpwm.study.reports.chance import iqd_rows
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.table import COLUMNS, Table, pivot, row

LEAD, CURVE, GRADED = "lead_points", "curve area", "graded shifts"
ALL, TREATED, WITHOUT, AT = "all tasks", "aligned tasks", " without ", " at "
_NOTE = (
    "A lead is the first method's success minus the second's, in points, on the same episodes. "
    "Curve area is the mean over snapshots on id. A mean over tasks weighs them equally, and tasks "
    "that define no success are left out. Brackets are 95% intervals, widened for the number of "
    "seeds but not for the number of contrasts. The CSV has every pair, and each mean without "
    "each of its tasks."
)


def leads_table(results: Results) -> Table:
    rows = _rows(results).assign(**results.stamp())
    leads, views = select(rows, quantity=LEAD), {}
    if len(pooled := select(leads, domain=ALL)):
        views[ALL] = pivot(pooled, "condition", "split", 1)
    by_task = leads[leads["domain"].isin(results.values("domain"))]
    over_base = by_task[by_task["condition"].str.endswith("-minus-base")]
    for measure, own in over_base.groupby("split", sort=False):
        views[f"{measure}, by task"] = pivot(own, "domain", "condition", 1)
    return Table("Each method against each other", rows, views, [*results.notes(), _NOTE])


def dose_leads(results: Results) -> pd.DataFrame:
    """The same rows at equal coefficients, each of which stands for a task, such as `ring at 5`."""

    def named(runs: pd.DataFrame) -> pd.DataFrame:
        runs = runs[runs["condition"] != "base"]
        return runs.assign(domain=runs["domain"] + AT + runs["coefficient"].map("{:g}".format))

    return _rows(
        replace(results, episodes=named(results.episodes), diagnostics=named(results.diagnostics))
    )


def _rows(results: Results) -> pd.DataFrame:
    tasks = [d for d in results.values("domain") if results.measure(d) == SUCCESS]
    found = [one for task in tasks for one in _alignments(results, task)]
    aligned = {one["domain"] for one in found}
    draws: dict[str, dict[str, np.ndarray]] = {}
    streams, _ = pd.Index([task.partition(AT)[0] for task in tasks]).factorize()
    for stream, task in zip(streams, tasks, strict=True):  # one task's doses share their episodes
        for measure, values in _scores(results, task):
            means = resampled_means(values, results.replicates, stream)
            draws.setdefault(measure, {})[task] = 100 * np.c_[values.mean((1, 2)), means]
    for measure, by_task in draws.items():
        groups = {task: [task] for task in by_task} | _pools(ALL, list(by_task))
        groups |= _pools(TREATED, [task for task in by_task if task in aligned])
        for name, group in groups.items():
            found += _leads(results, name, measure, np.mean([by_task[d] for d in group], axis=0))
    return pd.DataFrame(found, columns=COLUMNS)


def treated(conditions: Any) -> str:
    """The method whose latent is meant to be aligned."""
    return "qp-stress" if "qp-stress" in conditions else "qp"


def _alignments(results: Results, task: str) -> list[dict[str, Any]]:
    """None, unless the treated method is clearly the most aligned, and no side mostly times out."""
    name = treated(results.values("condition"))
    finals = select(results.diagnostics, domain=task, update=results.updates)
    rows = pd.DataFrame(
        one
        for condition, own in finals.groupby("condition")
        for one in iqd_rows(results, own, task, condition)
    )
    evidence, key = Evidence(rows.assign(**results.stamp())), Key("alignment", task, name)
    took = all(evidence.alignment_gained(key, name, one) >= ALIGNED for one in ("base", *INFORMED))
    timeouts = results.final(domain=task, split="id").groupby("condition")["timeout"].mean()
    if not took or (timeouts.filter([name, *INFORMED]) > BROKEN).any():
        return []
    return select(rows, quantity="alignment").to_dict("records")


def _scores(results: Results, task: str) -> Iterator[tuple[str, np.ndarray]]:
    """[condition, seed, episode] of each measure."""
    played = {CURVE: select(results.episodes, domain=task, split="id")}
    played |= {split: results.final(domain=task, split=split) for split in results.splits(task)}
    if len(results.audit) and len(graded := select(results.audit, domain=task)):
        played[GRADED] = graded[graded["level"] != graded["level"].iloc[0]]  # the first is id
    for measure, episodes in played.items():
        each = (select(episodes, condition=name) for name in results.values("condition"))
        yield measure, np.concatenate([results.matched(own, SUCCESS) for own in each])


def _pools(name: str, tasks: list[str]) -> dict[str, list[str]]:
    fewer = {name + WITHOUT + out: [task for task in tasks if task != out] for out in tasks}
    return {label: group for label, group in ({name: tasks} | fewer).items() if group}


def _leads(
    results: Results, group: str, measure: str, draws: np.ndarray
) -> Iterator[dict[str, Any]]:
    """From each condition's estimate and its replicates."""
    named, seeds = zip(results.values("condition"), draws, strict=True), len(results.values("seed"))
    for (second, theirs), (first, own) in combinations(named, 2):
        gaps = own - theirs
        plain = Interval(gaps[0], *np.quantile(gaps[1:], [0.025, 0.975]))
        yield row(LEAD, group, f"{first}-minus-{second}", measure, widened(plain, seeds))
