"""Rows of every method's lead over every other: by task, pooled, and with each task left out.

A row's `domain` and `condition` are labels for people, such as "ring at 5" and "tr-minus-base".
What they stand for is in the columns that `LEAD_COLUMNS` adds.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval, resampled_means
from qpwm.metrics.few_seeds import widened
from qpwm.metrics.selection import SUCCESS
from qpwm.study.claims.claims import Key
from qpwm.study.claims.evidence import MAX_TIMEOUTS, MIN_ALIGNMENT_GAIN, Evidence
from qpwm.study.config.suite import INFORMED
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.chance import iqd_rows
from qpwm.study.reports.table import COLUMNS, Row, contrast_row

LEAD = "lead_points"  # the rows' quantity
CURVE, GRADED = "curve area", "graded shifts"  # the measures that stand beside the splits
SNAPSHOTS = "each snapshot"  # success on id, set against what that snapshot's latent scores
ALL_TASKS, ALIGNED_TASKS = "all tasks", "aligned tasks"  # the pools
LEAD_COLUMNS = [*COLUMNS, "first", "second", "task", "dose", "pool", "left_out"]


class Case(NamedTuple):
    """One place where methods are compared: a task, or a task with all at one coefficient."""

    task: str
    dose: float = nan

    @property
    def label(self) -> str:
        """The name that people read, such as "ring" or "ring at 5"."""
        return self.task if isnan(self.dose) else f"{self.task} at {self.dose:g}"


def lead_rows(results: Results, cases: Sequence[Case]) -> pd.DataFrame:
    """Make the rows of all leads, and of the alignments in the cases where aligning took.

    The `domain` of the results holds the cases' labels. A case with no success is left out.
    """
    cases = [case for case in cases if results.measure(case.label) == SUCCESS]
    rows, aligned = [], set()
    for case in cases:
        if alignments := _alignments_if_treated(results, case.label):
            rows += [alignment | case._asdict() for alignment in alignments]
            aligned.add(case.label)
    for measure, draws in _success_draws(results, cases).items():
        groups = [(case.label, case._asdict(), [case.label]) for case in draws]
        by_label = {case.label: of_case for case, of_case in draws.items()}
        groups += _pools(ALL_TASKS, list(by_label))
        groups += _pools(ALIGNED_TASKS, [label for label in by_label if label in aligned])
        for label, columns, members in groups:
            mean = np.mean([by_label[member] for member in members], axis=0)
            rows += [lead | columns for lead in _pairwise_leads(results, label, measure, mean)]
    labels = dict.fromkeys(["first", "second", "task", "pool", "left_out"], "")
    return pd.DataFrame([labels | found for found in rows], columns=LEAD_COLUMNS)


def aligning_method(conditions: Collection[str]) -> str:
    """Name the method whose latent is meant to be aligned: qp-stress if it was run, or else qp."""
    return "qp-stress" if "qp-stress" in conditions else "qp"


def _alignments_if_treated(results: Results, case: str) -> list[Row]:
    """Give each method's alignment in a case, or nothing if the treatment did not take there.

    It took if the aligning method is clearly the most aligned, and no side mostly times out.
    """
    treated, found = aligning_method(results.values("condition")), list[Row]()
    for condition, models in results.final_diagnostics(domain=case).groupby("condition"):
        found += iqd_rows(results, models, case, condition)
    rows = pd.DataFrame(found)
    evidence, key = Evidence(rows.assign(**results.stamp())), Key("alignment", case, treated)
    gains = [evidence.alignment_gained(key, treated, rival) for rival in ("base", *INFORMED)]
    timeouts = results.final(domain=case, split="id").groupby("condition")["timeout"].mean()
    broken = (timeouts.filter([treated, *INFORMED]) > MAX_TIMEOUTS).any()
    if broken or not all(gain >= MIN_ALIGNMENT_GAIN for gain in gains):
        return []
    return select(rows, quantity="alignment").to_dict("records")


def _success_draws(results: Results, cases: Sequence[Case]) -> dict[str, dict[Case, np.ndarray]]:
    """Bootstrap success in points, by measure and case, as [condition, 1 + replicate].

    The estimate comes first. A task's doses share their episodes, so they share their draws too.
    """
    tasks = list(dict.fromkeys(case.task for case in cases))
    draws: dict[str, dict[Case, np.ndarray]] = {}
    for case in cases:
        for measure, successes in _successes(results, case.label):
            means = resampled_means(successes, results.replicates, tasks.index(case.task))
            draws.setdefault(measure, {})[case] = 100 * np.c_[successes.mean((1, 2)), means]
    return draws


def _successes(results: Results, case: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each measure of a case, with its successes [condition, seed, episode]."""
    played = {CURVE: select(results.episodes, domain=case, split="id")}
    played |= {split: results.final(domain=case, split=split) for split in results.splits(case)}
    if len(results.audit) and len(graded := select(results.audit, domain=case)):
        played[GRADED] = graded[graded["level"] != graded["level"].iloc[0]]  # the first is id
    for measure, episodes in played.items():
        by_condition = [
            results.matched(select(episodes, condition=condition), SUCCESS)
            for condition in results.values("condition")
        ]
        yield measure, np.concatenate(by_condition)


def _pools(pool: str, members: list[str]) -> Iterator[tuple[str, Row, list[str]]]:
    """Yield the label, columns and members of a pool, and of the same without each member."""
    if members:
        yield pool, {"pool": pool}, members
    for left_out in members:
        if rest := [member for member in members if member != left_out]:
            yield f"{pool} without {left_out}", {"pool": pool, "left_out": left_out}, rest


def _pairwise_leads(results: Results, label: str, measure: str, draws: np.ndarray) -> Iterator[Row]:
    """Yield each condition's lead over each earlier one, from draws [condition, 1 + replicate]."""
    by_condition = dict(zip(results.values("condition"), draws, strict=True))
    n_seeds = len(results.values("seed"))
    for second, first in combinations(by_condition, 2):
        gaps = by_condition[first] - by_condition[second]
        lead = widened(Interval(gaps[0], *np.quantile(gaps[1:], [0.025, 0.975])), n_seeds)
        yield contrast_row(LEAD, label, first, second, measure, lead)
