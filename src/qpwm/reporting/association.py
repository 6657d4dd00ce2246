"""`table_association` and `figure_association`: IQD against planning error, model by model."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.analysis.association import association
from qpwm.analysis.bootstrap import Interval
from qpwm.reporting.chance import mark_chance
from qpwm.reporting.main import FOCUS
from qpwm.reporting.results import Results, select, suite_name
from qpwm.reporting.style import canvas, finish, line_style
from qpwm.reporting.table import Table, pivot, row

_CELL, _MODEL = ["domain", "condition"], ["domain", "condition", "seed"]
_SPLITS = {"": ["id", "shift"], "id": ["id"], "shift": ["shift"]}  # that the error is over
_WITHIN = "within-cell-non-qp"
_TITLE = "IQD and planning error"
_FIGURE_NOTE = "Each point is a model; ranks are jittered. Each domain has its own chance IQD."
_NOTES = [
    "Spearman's rho over final models; planning error is 1 minus success. Brackets are 95% "
    "intervals from redrawing seeds within each domain and method. This is an association only.",
    f"within-cell-non-qp ranks the seeds within each domain and method but {FOCUS}, and pools the "
    "ranks. high-value-range measures IQD on the quarter of held-out histories whose best and "
    "worst actions differ most in Q*, in the domains with an oracle. A blank had nothing to rank.",
]


def association_table(results: Results) -> Table:
    name, found = suite_name(results.values("domain")), []
    for split, played in _SPLITS.items():
        for subset, models in _subsets(results, played).items():
            rho = _rho(results, subset, models)
            found.append(row("iqd_error_rho", name, subset, split, rho) | {"models": len(models)})
    rows = pd.DataFrame(found).assign(**results.stamp())
    named = rows.assign(subset=rows["condition"] + " (" + rows["models"].astype(str) + " models)")
    view = pivot(named.replace({"split": {"": "id and shift"}}), "subset", "split")
    return Table(
        _TITLE, rows, {", ".join(results.values("domain")): view}, results.notes() + _NOTES
    )


def association_figure(results: Results) -> Figure:
    subsets = _subsets(results, _SPLITS[""])
    figure, (panels,) = canvas(1, len(subsets), height=3.2)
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
    return finish(figure, results, _TITLE, _FIGURE_NOTE)


def _subsets(results: Results, splits: list[str]) -> dict[str, pd.DataFrame]:
    """Each with one row per model, holding its `iqd` and `error`."""
    played = results.final()
    success = played[played["split"].isin(splits)].groupby(_MODEL, sort=False)["success"].mean()
    errors = (1 - success).round(9).rename("error").reset_index()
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


def _rho(results: Results, subset: str, models: pd.DataFrame) -> Interval:
    iqd, error = (_by_cell(results, models, column) for column in ("iqd", "error"))
    return association(iqd, error, subset == _WITHIN, results.replicates)


def _by_cell(results: Results, models: pd.DataFrame, column: str) -> np.ndarray:
    cells = [results.matched(own, column).ravel() for _, own in models.groupby(_CELL, sort=False)]
    return np.array(cells).reshape(-1, len(results.values("seed")))
