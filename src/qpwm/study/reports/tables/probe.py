"""`table_probe` and `figure_probe`: do alignment, a probe and the memory score predict control?"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.collecting.arrays import kept_responses, step_arrays
from qpwm.collecting.expected import exact_arrays
from qpwm.collecting.histories import Histories
from qpwm.metrics.baselines import untrained_latents
from qpwm.metrics.correlation import lead_over_methods, over_methods
from qpwm.metrics.iqd import alignment, chance_iqd, iqd
from qpwm.metrics.probe import probe_r2
from qpwm.plotting import canvas
from qpwm.scoring.memory import memory_of
from qpwm.storage.files import Provenance
from qpwm.storage.older import with_memory_columns
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import encode, latent_distances
from qpwm.study.agent.models.inference import RecurrentInference
from qpwm.study.reports.declarations import Audit, Report, compared, heldout
from qpwm.study.reports.results import Results, select, suite_name
from qpwm.study.reports.shared import chance
from qpwm.study.reports.shared.leads import CURVE, SNAPSHOTS
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import COLUMNS, Row, Table, contrast_label, exactly, pivot, row
from qpwm.study.storage.audits import audit_models
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.runs import load_snapshots
from qpwm.study.workflow.layout import terminal_runs

AUDIT = Audit(
    stores=heldout("histories", "profiles", "pairs"),
    runs=lambda settings, domain: terminal_runs(settings, [domain], settings.conditions),
)
TABLE = Report(
    "The memory score, alignment and a linear probe, against control",
    "A measure says something that another does not if its rho given that one excludes 0, and "
    "predicts better if its lead does.",
    needs=lambda settings: compared(settings)._replace(audit="probe", audited=settings.domains),
    extra=True,
)
FIGURE = TABLE._replace(
    title="Control against the memory score, alignment and the probe",
    guide="Each point is a snapshot of a model. Training alone makes points rise to the right, so "
    "table_probe compares models of the same update.",
)

_MODEL = ["domain", "condition", "seed"]
_SNAPSHOT, _UNTRAINED = [*_MODEL, "update"], "untrained"
_MEASURES = {"memory": "memory score", "alignment": "alignment", "probe": "probe R^2"}
_RECURRENT, _REWARD = "recurrent_alignment", "reward prediction"
_LEVELS = _MEASURES | {
    _RECURRENT: "alignment of the recurrent state alone",
    "iqd": "IQD",
    "iqd_chance": "chance IQD",
}
_NOTES = [
    "All three are of held-out histories. The memory score is what a choice read from the latent "
    "earns, from 0 for the last observation and the clock to 1 for the exact belief; only a finite "
    "task that needs memory has one, so its views leave the others out. The probe is the "
    "leave-one-out R^2 of a ridge regression from the latent to the responses. untrained is a GRU "
    "with random weights. A latent can be aligned by its stochastic part alone, so a built-in "
    "backbone's recurrent state is also scored by itself.",
    chance.NOTE,
    "Rho is Spearman's, over the models of each task, and 0 for a measure that predicts nothing. "
    f"Under '{SNAPSHOTS}', models are ranked among those of the same update, against their success "
    "on id then; elsewhere the measure is the final model's. given marks a partial correlation, "
    f"and {_REWARD} is the open-loop reward error, negated. A 95% interval is a jackknife over "
    "methods, which takes three of them. A blank had nothing to rank, and a task with no chance "
    "level is left out.",
]


def measure(data: Path, out: Path, runs: list[Path]) -> None:
    """Give each snapshot of RUNS its memory score, probe R^2 and recurrent state's alignment."""
    folder = DataFolder(data)
    task, histories, pairs = folder.task, folder.histories("heldout"), folder.heldout_pairs()
    made_by, steps = folder.made_by("heldout/profiles"), step_arrays(task, histories)
    responses = kept_responses(folder.profiles("heldout"), np.arange(len(histories)))
    responses = responses.reshape(len(histories), -1).astype(float)
    sizes = {"lengths": histories.lengths, "n_actions": np.array(task.simulator.n_actions)}
    decisions = Histories(steps | sizes | exact_arrays(task, histories), made_by)

    def scores(latents: np.ndarray) -> dict[str, float]:
        """Score the latents [H, Z] of the held-out histories by both measures."""
        return {
            "probe": probe_r2(latents, responses),
            "memory": memory_of(latents, decisions).share,
        }

    inputs = steps["frames"], steps["seen"], steps["actions"], task.simulator.n_actions
    untrained = scores(untrained_latents(*inputs, steps.get("action_vectors")))
    nulls = {f"{name}_{_UNTRAINED}": value for name, value in untrained.items()}

    def by_snapshot(_: InferenceModel, trained: Provenance, run: Path) -> Iterator[dict]:
        """Yield the scores of each of a run's snapshots, beside those of an untrained GRU."""
        for update, model in load_snapshots(run)[0].items():
            latents = encode(model, task.simulator.observations, histories)
            found = {"update": update} | scores(latents.double().numpy()) | nulls
            if isinstance(model, RecurrentInference):
                recurrent = latents[:, : trained["model"]["deterministic"]]
                value, _scale = iqd(latent_distances(recurrent, pairs), pairs.distances)
                found[_RECURRENT] = float(alignment(value, chance_iqd(pairs.distances)))
            yield found

    audit_models(out, runs, made_by, by_snapshot)


def table(results: Results) -> Table:
    """Tabulate each method's measures, and how each measure correlates with control."""
    snapshots, domains = _snapshot_scores(results), results.values("domain")
    groups = {suite_name(domains): domains} if len(domains) > 1 else {}
    found: list[Row] = []
    for name, members in (groups | {domain: [domain] for domain in domains}).items():
        found += _rho_rows(results, name, snapshots[snapshots["domain"].isin(members)])
    rhos = pd.DataFrame(found, columns=COLUMNS)
    levels = pd.DataFrame(_level_rows(results, select(snapshots, update=results.updates)))
    views = {
        heading: pivot(cells, "domain", "condition")
        for name, heading in _LEVELS.items()
        if len(cells := select(levels, quantity=name))
    }
    for (name, quantity), cells in rhos.groupby(["domain", "quantity"], sort=False):
        where = ", where there is a memory score" if quantity == "memory_rho" else ""
        views[f"{name}: rho with control{where}"] = pivot(cells, "condition", "split")
    rows = pd.concat([levels, rhos]).assign(**results.stamp())
    return Table(TABLE.title, rows, views, [*results.notes(), *_NOTES])


def figure(results: Results) -> Figure:
    """Scatter each snapshot's success against each of its three measures."""
    snapshots, domains = _snapshot_scores(results), results.values("domain")
    drawn, panels = canvas(len(domains), len(_MEASURES))
    for domain, task_panels in zip(domains, panels, strict=True):
        of_domain = select(snapshots, domain=domain)
        for axes, (name, label) in zip(task_panels, _MEASURES.items(), strict=True):
            axes.set(xlabel=label)
            if of_domain[name].isna().all():
                axes.set(xlabel=f"no {label}", xticks=[], yticks=[])
                continue
            for condition, points in of_domain.groupby("condition", sort=False):
                style = line_style(condition)
                axes.plot(points[name], points[SNAPSHOTS], ls="", alpha=0.6, **style)
            baseline = 0 if name == "alignment" else of_domain[f"{name}_{_UNTRAINED}"].iloc[0]
            axes.axvline(baseline, color="black", lw=0.9, ls="--", label="baseline")
        task_panels[0].set_ylabel(f"{domain}\nsuccess or return on id")
    note = "The baseline is noise for alignment, and an untrained GRU for the other two."
    return finish(drawn, results, TABLE.title, note, intervals=False)


def _snapshot_scores(results: Results) -> pd.DataFrame:
    """Give a row for each audited snapshot, with its measures and how well it controls.

    The curve area and the score on each split are in the final snapshots' rows alone.
    """
    at_each, at_the_end = [], []
    for domain in results.values("domain"):
        played, measure = select(results.episodes, domain=domain), results.measure(domain)
        final = select(played, update=results.updates).groupby([*_SNAPSHOT, "split"], sort=False)
        curve = select(played, split="id").groupby(_SNAPSHOT, sort=False)[measure].mean()
        area = curve.groupby(_MODEL).transform("mean")
        at_each.append(curve.rename(SNAPSHOTS))
        at_the_end.append(final[measure].mean().unstack().assign(**{CURVE: area}))
    control = pd.concat(at_each).to_frame().join(pd.concat(at_the_end)).astype(float).round(9)
    scores = results.diagnostics[[*_SNAPSHOT, "iqd", "iqd_chance"]]
    scores = scores.assign(alignment=alignment(scores["iqd"], scores["iqd_chance"]))
    scores[_REWARD] = -results.diagnostics["open_loop_reward_mse"]
    audit = with_memory_columns(results.audit, results.updates)
    return scores.merge(audit, on=_SNAPSHOT).merge(control.reset_index(), on=_SNAPSHOT)


def _level_rows(results: Results, finals: pd.DataFrame) -> Iterator[Row]:
    """Yield each method's measures in each domain, and an untrained GRU's."""
    for domain, of_domain in finals.groupby("domain", sort=False):
        audited = [name for name in ("memory", "probe") if of_domain[name].notna().all()]
        for condition, models in of_domain.groupby("condition", sort=False):
            yield from chance.iqd_rows(results, models, domain, condition)
            for name in audited:
                yield row(name, domain, condition, "", results.mean(models, name))
            if _RECURRENT in models and models[_RECURRENT].notna().all():
                yield row(_RECURRENT, domain, condition, "", results.mean(models, _RECURRENT))
        for name in audited:
            null = of_domain[f"{name}_{_UNTRAINED}"].iloc[0]
            yield row(name, domain, _UNTRAINED, "", exactly(null))


def _rho_rows(results: Results, name: str, snapshots: pd.DataFrame) -> Iterator[Row]:
    """Yield the measures' correlations with each kind of control, over some snapshots."""
    for outcome in (SNAPSHOTS, CURVE, *results.values("split")):
        if grids := _grids(snapshots, ["alignment", "probe", outcome]):
            aligned, probed, control = grids
            for label, rho in {
                "alignment": over_methods(aligned, control),
                "probe": over_methods(probed, control),
                "alignment given probe": over_methods(aligned, control, probed),
                "probe given alignment": over_methods(probed, control, aligned),
            }.items():
                yield row("control_rho", name, label, outcome, rho)
        if grids := _grids(snapshots, [*_MEASURES, outcome]):
            *measures, control = grids
            for label, values in zip(_MEASURES, measures, strict=True):
                yield row("memory_rho", name, label, outcome, over_methods(values, control))
            for label, rival in list(zip(_MEASURES, measures, strict=True))[1:]:
                lead = lead_over_methods(measures[0], rival, control)
                yield row("memory_rho", name, contrast_label("memory", label), outcome, lead)
        if grids := _grids(snapshots, ["memory", _REWARD, outcome]):
            yield row("memory_rho", name, _REWARD, outcome, over_methods(*grids[1:]))


def _grids(snapshots: pd.DataFrame, columns: list[str]) -> list[np.ndarray]:
    """Arrange columns as [task and update, method, seed], over the snapshots that have them all.

    Ranked across updates, any measure that grows with training would seem to predict control.
    """
    kept = snapshots.dropna(subset=columns).sort_values(["domain", "update", "condition", "seed"])
    shape = -1, kept["condition"].nunique(), kept["seed"].nunique()
    return [kept[column].to_numpy().reshape(shape) for column in columns] if len(kept) else []
