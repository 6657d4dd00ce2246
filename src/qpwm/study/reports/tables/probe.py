"""`table_probe` and `figure_probe`: does alignment say what a linear probe does not?"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.collecting.arrays import kept_responses, step_arrays
from qpwm.metrics.baselines import untrained_latents
from qpwm.metrics.correlation import over_methods
from qpwm.metrics.iqd import alignment
from qpwm.metrics.probe import probe_r2
from qpwm.plotting import canvas
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import encode
from qpwm.study.reports.declarations import Audit, Report, compared, heldout
from qpwm.study.reports.results import Results, select, suite_name
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import COLUMNS, Row, Table, exactly, pivot, row
from qpwm.study.storage.audits import audit_models
from qpwm.study.storage.data import DataFolder
from qpwm.study.workflow.layout import terminal_runs

AUDIT = Audit(
    stores=heldout("histories", "profiles"),
    runs=lambda settings, domain: terminal_runs(settings, [domain], settings.conditions),
)
TABLE = Report(
    "Alignment and a linear probe, against control",
    "Alignment says something that the probe does not if its rho given the probe excludes 0.",
    needs=lambda settings: compared(settings)._replace(audit="probe", audited=settings.domains),
    extra=True,
)
FIGURE = TABLE._replace(
    title="Control against alignment, and against the probe",
    guide="Each point is a model. A measure predicts control if its points rise to the right.",
)

_MODEL = ["domain", "condition", "seed"]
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
    folder = DataFolder(data)
    task, histories = folder.task, folder.histories("heldout")
    responses = kept_responses(folder.profiles("heldout"), np.arange(len(histories)))
    responses = responses.reshape(len(histories), -1).astype(float)
    steps = step_arrays(task, histories)
    untrained = untrained_latents(
        steps["frames"],
        steps["seen"],
        steps["actions"],
        task.simulator.n_actions,
        steps.get("action_vectors"),
    )
    null = probe_r2(untrained, responses)

    def probe_scores(model: InferenceModel, *_: object) -> list[dict[str, float]]:
        """Give one model's probe R^2, beside that of an untrained GRU."""
        latents = encode(model, task.simulator.observations, histories).double().numpy()
        return [{"probe": probe_r2(latents, responses), "probe_untrained": null}]

    audit_models(out, runs, folder.made_by("heldout/profiles"), probe_scores)


def table(results: Results) -> Table:
    """Tabulate each method's probe R^2, and how the probe and alignment correlate with control."""
    models, domains = _model_scores(results), results.values("domain")
    groups = {suite_name(domains): domains} if len(domains) > 1 else {}
    pools = groups | {domain: [domain] for domain in domains}
    found: list[Row] = []
    for name, members in pools.items():
        found += _rho_rows(results, name, models[models["domain"].isin(members)])
    rhos = pd.DataFrame(found, columns=COLUMNS)
    levels = pd.DataFrame(level for domain in domains for level in _probe_rows(results, domain))
    views = {"probe R^2": pivot(levels, "domain", "condition")} | {
        f"{name}: rho with control": pivot(cells, "condition", "split")
        for name, cells in rhos.groupby("domain", sort=False)
    }
    rows = pd.concat([levels, rhos]).assign(**results.stamp())
    return Table(TABLE.title, rows, views, [*results.notes(), _NOTE])


def figure(results: Results) -> Figure:
    """Scatter each model's curve area against its alignment, and against its probe R^2."""
    models, domains = _model_scores(results), results.values("domain")
    drawn, panels = canvas(2, len(domains))
    for domain, column in zip(domains, panels.T, strict=True):
        of_domain = select(models, domain=domain)
        for axes, name in zip(column, ("alignment", "probe"), strict=True):
            for condition, seeds in of_domain.groupby("condition", sort=False):
                axes.plot(seeds[name], seeds[_CURVE], ls="", alpha=0.75, **line_style(condition))
            null = of_domain["probe_untrained"].iloc[0] if name == "probe" else 0
            axes.axvline(null, color="black", lw=0.9, ls="--", label="null")
            axes.set(xlabel=name)
        column[0].set_title(domain)
    for axes in panels[:, 0]:
        axes.set_ylabel(f"{_CURVE} on id")
    note = "Each point is a model. The null is noise for alignment, and an untrained GRU's probe."
    return finish(drawn, results, TABLE.title, note, intervals=False)


def _model_scores(results: Results) -> pd.DataFrame:
    """Give a row for each model, with its alignment, its probe R^2 and how well it controls."""
    control = []
    for domain in results.values("domain"):
        played, measure = select(results.episodes, domain=domain), results.measure(domain)
        final = select(played, update=results.updates).groupby([*_MODEL, "split"], sort=False)
        curve = select(played, split="id").groupby(_MODEL, sort=False)[measure].mean()
        control.append(final[measure].mean().unstack().assign(**{_CURVE: curve}))
    finals = results.final_diagnostics()
    aligned = finals[_MODEL].assign(alignment=alignment(finals["iqd"], finals["iqd_chance"]))
    models = aligned.merge(results.audit[[*_MODEL, "probe", "probe_untrained"]], on=_MODEL)
    return models.merge(pd.concat(control).astype(float).round(9).reset_index(), on=_MODEL)


def _probe_rows(results: Results, domain: str) -> Iterator[Row]:
    """Yield each method's probe R^2 in a domain, and an untrained GRU's."""
    audit = select(results.audit, domain=domain)
    for condition, models in audit.groupby("condition", sort=False):
        yield row("probe", domain, condition, "", results.mean(models, "probe"))
    yield row("probe", domain, _UNTRAINED, "", exactly(audit["probe_untrained"].iloc[0]))


def _rho_rows(results: Results, name: str, models: pd.DataFrame) -> Iterator[Row]:
    """Yield the plain and partial correlations with each measure of control, over some models."""
    for outcome in (_CURVE, *results.values("split")):
        ranked = models.dropna(subset=[outcome, "alignment"]).sort_values(_MODEL)
        if ranked.empty:
            continue
        shape = ranked["domain"].nunique(), -1, len(results.values("seed"))
        grids = {
            column: ranked[column].to_numpy().reshape(shape)
            for column in ("alignment", "probe", outcome)
        }
        for label, (measure, given) in _RHOS.items():
            rho = over_methods(grids[measure], grids[outcome], grids[given] if given else None)
            yield row("control_rho", name, label, outcome, rho)
