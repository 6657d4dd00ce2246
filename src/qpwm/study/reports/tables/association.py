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

from qpwm.envs import ENVS
from qpwm.metrics.bootstrap import Interval
from qpwm.metrics.calibration import high_range_rows
from qpwm.metrics.correlation import association
from qpwm.metrics.iqd import iqd_columns
from qpwm.metrics.selection import RETURN, measure_of
from qpwm.plotting import canvas
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import encode
from qpwm.study.agent.objectives import is_ours
from qpwm.study.config.settings import Settings
from qpwm.study.config.suite import SUITE, WITH_ORACLE
from qpwm.study.reports.declarations import Audit, Needs, Report, heldout, is_added
from qpwm.study.reports.methods import FOCUS, QP_OBJECTIVES
from qpwm.study.reports.results import Results, select, suite_name
from qpwm.study.reports.shared.chance import mark_chance
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Table, pivot, row
from qpwm.study.storage.audits import audit_models
from qpwm.study.storage.data import DataFolder
from qpwm.study.workflow.layout import terminal_runs
from qpwm.tasks.values import min_max_scaled


def _conditions(settings: Settings) -> list[str]:
    """Choose the conditions that the paper's claim is judged on: its methods, if any were run."""
    papers = [name for name in settings.conditions if not is_ours(vars(settings.definitions[name]))]
    return papers or settings.conditions


def _needs(settings: Settings) -> Needs:
    """Ask for the runs on every domain with a `shift`, and the audit on those with values."""
    domains = [
        name for name in settings.domains if name in ENVS or "shift" in settings.tasks[name].splits
    ] or list(SUITE)
    valued = [name for name in domains if name in WITH_ORACLE or is_added(name)]
    runs = terminal_runs(settings, domains, _conditions(settings))
    return Needs(runs, audit="association", audited=valued)


AUDIT = Audit(
    stores=heldout("histories", "profiles", "values"),
    runs=lambda settings, domain: terminal_runs(settings, [domain], _conditions(settings)),
)
TABLE = Report(
    "IQD and planning error",
    "A positive rho is the paper's direction; the columns say which splits the error is taken "
    "over.",
    _needs,
)
FIGURE = Report(
    "IQD against planning error",
    "Points that rise to the right mean that more distorted models plan worse; the outer panels "
    "mix tasks, and the middle one does not.",
    _needs,
)

_CELL, _MODEL = ["domain", "condition"], ["domain", "condition", "seed"]
_SPLITS = {"": ["id", "shift"], "id": ["id"], "shift": ["shift"]}  # that the error is over
_WITHIN = "within-cell-non-qp"
_POOLED = "iqd_error_rho"
_RHOS = {"iqd_error_rho_within_tasks": "ranked within each task", _POOLED: "ranked together"}
_FIGURE_NOTE = (
    "Each point is a model; ranks are jittered. Each task has its own chance IQD. "
    "high-value-range rests on oracles, and CartPole's does not converge."
)
_RETURN_NOTE = (
    "Without a success, the error runs from 0 for a task's best return to 1 for its worst."
)
_NOTES = [
    "Spearman's rho over final models; planning error is 1 minus success. Brackets are 95% "
    "intervals from redrawing seeds within each task and method. This is an association only. "
    "Tasks differ in IQD's chance level, so the verdicts use the ranks within each task.",
    f"within-cell-non-qp ranks the seeds within each task and method but {FOCUS}, and pools the "
    "ranks. high-value-range measures IQD on the quarter of held-out histories whose best and "
    "worst actions differ most in Q*, in the tasks with an oracle. A blank had nothing to rank.",
]


def measure(data: Path, out: Path, runs: list[Path]) -> None:
    """Measure the IQD of RUNS on all pairs of the held-out histories where actions matter most."""
    folder = DataFolder(data)
    bank, histories = folder.task.simulator.observations, folder.histories("heldout")
    rows = high_range_rows(folder.heldout_values().values)
    chosen = histories.prefixes(rows, histories.lengths[rows])
    distances = squareform(folder.profiles("heldout").distances(rows))

    def high_range_iqd(model: InferenceModel, *_: object) -> list[dict[str, float]]:
        """Measure one model's IQD on the chosen histories."""
        found = iqd_columns(torch.pdist(encode(model, bank, chosen).double()), distances)
        return [found | {"histories": len(rows)}]

    audit_models(out, runs, folder.made_by("heldout/profiles", "heldout/values"), high_range_iqd)


def table(results: Results) -> Table:
    """Tabulate the rank correlation of IQD with error, for each set of models and of splits."""
    domains, found = results.values("domain"), []
    # The paper's claim is about its six tasks, whatever else the study holds.
    groups = [list(SUITE), domains] if set(SUITE) < set(domains) else [domains]
    for group, (split, played) in product(groups, _SPLITS.items()):
        for subset, of_all_domains in _subsets(results, played).items():
            models = of_all_domains[of_all_domains["domain"].isin(group)]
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
    notes = results.notes() + _NOTES
    if any(results.measure(domain) == RETURN for domain in domains):
        notes.append(_RETURN_NOTE)
    return Table(TABLE.title, rows, views, notes)


def figure(results: Results) -> Figure:
    """Scatter each model's planning error against its IQD, with a panel for each set of models."""
    subsets = _subsets(results, _SPLITS[""])
    drawn, (panels,) = canvas(1, len(subsets), height=3.2)
    for (subset, models), axes in zip(subsets.items(), panels, strict=True):
        rho, labels = _rho(results, subset, models), ("IQD", "planning error, id and shift")
        if subset == _WITHIN and len(models):
            ranks = models.groupby(_CELL)[["iqd", "error"]].rank()
            ranks += np.random.default_rng(0).uniform(-0.15, 0.15, ranks.shape)
            models, labels = models.assign(**ranks), ("rank of IQD", "rank of planning error")
        for condition, points in models.groupby("condition", sort=False):
            axes.plot(points["iqd"], points["error"], ls="", alpha=0.75, **line_style(condition))
        if subset != _WITHIN:
            mark_chance(axes, models, vertical=True)
        measured = "no rho" if np.isnan(rho.estimate) else f"rho {rho.estimate:.2f}"
        interval = "" if np.isnan(rho.low) else f" [{rho.low:.2f}, {rho.high:.2f}]"
        axes.set(title=f"{subset}\n{measured}{interval}", xlabel=labels[0], ylabel=labels[1])
    return finish(drawn, results, TABLE.title, _FIGURE_NOTE)


def _subsets(results: Results, splits: list[str]) -> dict[str, pd.DataFrame]:
    """Give the paper's three sets of models, with each model's `iqd` and its `error` on splits."""
    played, successes = results.final(), []
    for _, episodes in played[played["split"].isin(splits)].groupby("domain", sort=False):
        measure = measure_of(episodes)
        means = episodes.groupby(_MODEL, sort=False)[measure].mean()
        successes.append(min_max_scaled(means) if measure == RETURN else means)
    errors = (1 - pd.concat(successes)).round(9).rename("error").reset_index()
    models = results.final_diagnostics().merge(errors, on=_MODEL)
    audited = results.audit.merge(errors, on=_MODEL) if len(results.audit) else models[:0]
    with_qp = [
        name
        for name, trained in results.conditions.items()
        if trained["objective"] in QP_OBJECTIVES
    ]
    return {
        "all-models": models,
        _WITHIN: models[~models["condition"].isin(with_qp)],
        "high-value-range": audited,
    }


def _rho(results: Results, subset: str, models: pd.DataFrame, quantity: str = _POOLED) -> Interval:
    """Correlate IQD with error, ranking models together, by task, or by task and method."""
    iqd, error = (_by_cell(results, models, column) for column in ("iqd", "error"))
    tasks = 1 if quantity == _POOLED else models["domain"].nunique()
    return association(iqd, error, len(iqd) if subset == _WITHIN else tasks, results.replicates)


def _by_cell(results: Results, models: pd.DataFrame, column: str) -> np.ndarray:
    """Arrange a column of the models as [cell, seed], where a cell is a domain and a method."""
    cells = [results.matched(cell, column).ravel() for _, cell in models.groupby(_CELL, sort=False)]
    return np.array(cells).reshape(-1, len(results.values("seed")))
