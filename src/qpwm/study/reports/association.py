"""`table_association` and `figure_association`: IQD against planning error, model by model.

The paper names no split, so the error is over `id` and `shift` together. Its own rho pools the
tasks, whose chance IQDs differ, so even untrained models can show it.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from scipy.spatial.distance import squareform

from qpwm.metrics.bootstrap import Interval
from qpwm.metrics.calibration import high_range_rows
from qpwm.metrics.correlation import association
from qpwm.metrics.iqd import iqd_columns
from qpwm.metrics.selection import RETURN, measure_of
from qpwm.plotting import canvas
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import encode
from qpwm.study.config.suite import SUITE
from qpwm.study.reports.chance import mark_chance
from qpwm.study.reports.main import FOCUS
from qpwm.study.reports.results import Results, select, suite_name
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Table, pivot, row
from qpwm.study.storage.audits import audit_models
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.values import min_max_scaled

_CELL, _MODEL = ["domain", "condition"], ["domain", "condition", "seed"]
_SPLITS = {"": ["id", "shift"], "id": ["id"], "shift": ["shift"]}  # that the error is over
_WITHIN = "within-cell-non-qp"
_POOLED = "iqd_error_rho"
_RHOS = {"iqd_error_rho_within_tasks": "ranked within each task", _POOLED: "ranked together"}
_TITLE = "IQD and planning error"
_FIGURE_NOTE = "Each point is a model; ranks are jittered. Each domain has its own chance IQD."
_RETURN_NOTE = (
    "Without a success, the error runs from 0 for a task's best return to 1 for its worst."
)
_NOTES = [
    "Spearman's rho over final models; planning error is 1 minus success. Brackets are 95% "
    "intervals from redrawing seeds within each domain and method. This is an association only. "
    "Tasks differ in IQD's chance level, so the verdicts use the ranks within each task.",
    f"within-cell-non-qp ranks the seeds within each domain and method but {FOCUS}, and pools the "
    "ranks. high-value-range measures IQD on the quarter of held-out histories whose best and "
    "worst actions differ most in Q*, in the domains with an oracle. A blank had nothing to rank.",
]


def measure(data: Path, out: Path, runs: list[Path]) -> None:
    """Measure the IQD of RUNS on all pairs of the held-out histories where actions matter most."""
    bank, histories = (
        (folder := DataFolder(data)).task.simulator.observations,
        folder.histories("heldout"),
    )
    rows = high_range_rows(folder.heldout_values().values)
    chosen = histories.prefixes(rows, histories.lengths[rows])
    distances = squareform(folder.profiles("heldout").distances(rows))

    def scored(model: InferenceModel, *_: object) -> list[dict[str, float]]:
        found = iqd_columns(torch.pdist(encode(model, bank, chosen).double()), distances)
        return [found | {"histories": len(rows)}]

    audit_models(out, runs, folder.made_by("heldout/profiles", "heldout/values"), scored)


def table(results: Results) -> Table:
    domains, found = results.values("domain"), []
    # The paper's claim is about its six tasks, whatever else the study holds.
    groups = [list(SUITE)] * (set(SUITE) < set(domains)) + [domains]
    for group, (split, played) in product(groups, _SPLITS.items()):
        for subset, every in _subsets(results, played).items():
            models = every[every["domain"].isin(group)]
            for quantity in _RHOS:
                rho = _rho(results, subset, models, quantity)
                found.append(
                    row(quantity, suite_name(group), subset, split, rho) | {"models": len(models)}
                )
    rows = pd.DataFrame(found).assign(**results.stamp())
    named = rows.assign(subset=rows["condition"] + " (" + rows["models"].astype(str) + " models)")
    named = named.replace({"split": {"": "id and shift"}})
    views = {
        f"{', '.join(group)}: {heading}": pivot(
            select(named, domain=suite_name(group), quantity=quantity), "subset", "split"
        )
        for group, (quantity, heading) in product(groups, _RHOS.items())
    }
    scaled = any(results.measure(domain) == RETURN for domain in domains)
    return Table(_TITLE, rows, views, results.notes() + _NOTES + [_RETURN_NOTE] * scaled)


def figure(results: Results) -> Figure:
    subsets = _subsets(results, _SPLITS[""])
    drawn, (panels,) = canvas(1, len(subsets), height=3.2)
    for (subset, models), axes in zip(subsets.items(), panels, strict=True):
        rho, labels = _rho(results, subset, models), ("IQD", "planning error, id and shift")
        if subset == _WITHIN and len(models):
            ranks = models.groupby(_CELL)[["iqd", "error"]].rank()
            ranks += np.random.default_rng(0).uniform(-0.15, 0.15, ranks.shape)
            models, labels = models.assign(**ranks), ("rank of IQD", "rank of planning error")
        for condition, own in models.groupby("condition", sort=False):
            axes.plot(own["iqd"], own["error"], ls="", alpha=0.75, **line_style(condition))
        if subset != _WITHIN:
            mark_chance(axes, models, vertical=True)
        measured = "no rho" if np.isnan(rho.estimate) else f"rho {rho.estimate:.2f}"
        interval = "" if np.isnan(rho.low) else f" [{rho.low:.2f}, {rho.high:.2f}]"
        axes.set(title=f"{subset}\n{measured}{interval}", xlabel=labels[0], ylabel=labels[1])
    return finish(drawn, results, _TITLE, _FIGURE_NOTE)


def _subsets(results: Results, splits: list[str]) -> dict[str, pd.DataFrame]:
    """Each with one row per model, holding its `iqd` and `error`."""
    played = results.final()
    successes = []
    for _, own in played[played["split"].isin(splits)].groupby("domain", sort=False):
        means = own.groupby(_MODEL, sort=False)[column := measure_of(own)].mean()
        successes.append(min_max_scaled(means) if column == RETURN else means)
    errors = (1 - pd.concat(successes)).round(9).rename("error").reset_index()
    models = select(results.diagnostics, update=results.updates).merge(errors, on=_MODEL)
    objectives = {name: own["objective"] or "" for name, own in results.conditions.items()}
    aligned = [name for name, objective in objectives.items() if objective.startswith(FOCUS)]
    return {
        "all-models": models,
        _WITHIN: models[~models["condition"].isin(aligned)],
        "high-value-range": results.audit.merge(errors, on=_MODEL)
        if len(results.audit)
        else models[:0],
    }


def _rho(results: Results, subset: str, models: pd.DataFrame, quantity: str = _POOLED) -> Interval:
    iqd, error = (_by_cell(results, models, column) for column in ("iqd", "error"))
    tasks = 1 if quantity == _POOLED else models["domain"].nunique()
    return association(iqd, error, len(iqd) if subset == _WITHIN else tasks, results.replicates)


def _by_cell(results: Results, models: pd.DataFrame, column: str) -> np.ndarray:
    cells = [results.matched(own, column).ravel() for _, own in models.groupby(_CELL, sort=False)]
    return np.array(cells).reshape(-1, len(results.values("seed")))
