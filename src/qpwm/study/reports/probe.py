"""`table_probe` and `figure_probe`: does alignment say what a linear probe does not?"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.collecting.histories import kept_responses, step_arrays
from qpwm.metrics.baselines import untrained_latents
from qpwm.metrics.correlation import over_methods
from qpwm.metrics.iqd import alignment
from qpwm.metrics.probe import probe_r2
from qpwm.plotting import canvas
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import encode
from qpwm.study.reports.results import Results, select, suite_name
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import COLUMNS, Table, exactly, pivot, row
from qpwm.study.storage.audits import audit_models
from qpwm.study.storage.data import DataFolder

_TITLE, _MODEL = "Alignment and a linear probe, against control", ["domain", "condition", "seed"]
_CURVE, _UNTRAINED = "curve area", "untrained"
_RHOS = {  # what is set against control, and what is held fixed
    "alignment": ("alignment", None),
    "probe": ("probe", None),
    "alignment given probe": ("alignment", "probe"),
    "probe given alignment": ("probe", "alignment"),
}
_NOTE = (
    "The probe is the leave-one-out R^2 of a ridge regression from a final model's latent to the "
    "responses of the held-out histories; untrained is a GRU with random weights. Rho is "
    "Spearman's, over the models of each task, and 0 for a measure that predicts nothing. given "
    "marks a partial correlation. Its 95% interval is a jackknife over methods, which takes three "
    "of them. A blank had nothing to rank, and a task with no chance level is left out."
)


def measure(data: Path, out: Path, runs: list[Path]) -> None:
    """Measure how much of the held-out responses a linear map reads from the latents of RUNS."""
    task, histories = (folder := DataFolder(data)).task, folder.histories("heldout")
    responses = kept_responses(folder.profiles("heldout"), np.arange(len(histories)))
    responses = responses.reshape(len(histories), -1).astype(float)
    steps = step_arrays(task, histories)
    untrained = untrained_latents(
        *(steps["frames"], steps["seen"], steps["actions"]),
        *(task.simulator.n_actions, steps.get("action_vectors")),
    )
    null = probe_r2(untrained, responses)

    def scored(model: InferenceModel, *_: object) -> list[dict[str, float]]:
        latents = encode(model, task.simulator.observations, histories).double().numpy()
        return [{"probe": probe_r2(latents, responses), "probe_untrained": null}]

    audit_models(out, runs, folder.made_by("heldout/profiles"), scored)


def table(results: Results) -> Table:
    models, domains = _models(results), results.values("domain")
    groups = {suite_name(domains): domains} if len(domains) > 1 else {}
    pools = groups | {domain: [domain] for domain in domains}
    found = (
        _rhos(results, name, models[models["domain"].isin(own)]) for name, own in pools.items()
    )
    rhos = pd.DataFrame(chain(*found), columns=COLUMNS)
    levels = pd.DataFrame(one for domain in domains for one in _levels(results, domain))
    views = {"probe R^2": pivot(levels, "domain", "condition")} | {
        f"{name}: rho with control": pivot(own, "condition", "split")
        for name, own in rhos.groupby("domain", sort=False)
    }
    rows = pd.concat([levels, rhos]).assign(**results.stamp())
    return Table(_TITLE, rows, views, [*results.notes(), _NOTE])


def figure(results: Results) -> Figure:
    models, domains = _models(results), results.values("domain")
    drawn, panels = canvas(2, len(domains))
    for domain, column in zip(domains, panels.T, strict=True):
        own = select(models, domain=domain)
        for axes, name in zip(column, ("alignment", "probe"), strict=True):
            for condition, seeds in own.groupby("condition", sort=False):
                axes.plot(seeds[name], seeds[_CURVE], ls="", alpha=0.75, **line_style(condition))
            null = own["probe_untrained"].iloc[0] if name == "probe" else 0
            axes.axvline(null, color="black", lw=0.9, ls="--", label="null")
            axes.set(xlabel=name)
        column[0].set_title(domain)
    for axes in panels[:, 0]:
        axes.set_ylabel(f"{_CURVE} on id")
    note = "Each point is a model. The null is noise for alignment, and an untrained GRU's probe."
    return finish(drawn, results, _TITLE, note, intervals=False)


def _models(results: Results) -> pd.DataFrame:
    """A row for each, with its two measures and how well it controls."""
    control = []
    for domain in results.values("domain"):
        played, measure = select(results.episodes, domain=domain), results.measure(domain)
        final = select(played, update=results.updates).groupby([*_MODEL, "split"], sort=False)
        curve = select(played, split="id").groupby(_MODEL, sort=False)[measure].mean()
        control.append(final[measure].mean().unstack().assign(**{_CURVE: curve}))
    finals = select(results.diagnostics, update=results.updates)
    aligned = finals[_MODEL].assign(alignment=alignment(finals["iqd"], finals["iqd_chance"]))
    models = aligned.merge(results.audit[[*_MODEL, "probe", "probe_untrained"]], on=_MODEL)
    return models.merge(pd.concat(control).astype(float).round(9).reset_index(), on=_MODEL)


def _levels(results: Results, domain: str) -> Iterator[dict[str, Any]]:
    audit = select(results.audit, domain=domain)
    for condition, own in audit.groupby("condition", sort=False):
        yield row("probe", domain, condition, "", results.mean(own, "probe"))
    yield row("probe", domain, _UNTRAINED, "", exactly(audit["probe_untrained"].iloc[0]))


def _rhos(results: Results, name: str, models: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for outcome in (_CURVE, *results.values("split")):
        if (own := models.dropna(subset=[outcome, "alignment"]).sort_values(_MODEL)).empty:
            continue
        shape = own["domain"].nunique(), -1, len(results.values("seed"))
        grids = {
            column: own[column].to_numpy().reshape(shape)
            for column in ("alignment", "probe", outcome)
        }
        for label, (measure, given) in _RHOS.items():
            rho = over_methods(grids[measure], grids[outcome], grids[given] if given else None)
            yield row("control_rho", name, label, outcome, rho)
