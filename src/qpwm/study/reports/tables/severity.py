"""`table_severity` and `figure_severity`: success as a held-out shift grows harder."""

from collections.abc import Iterator
from dataclasses import asdict
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.envs.severity import grades_of, levels
from qpwm.plotting import canvas
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.objectives import OURS
from qpwm.study.agent.planning.evaluation import evaluate_model, evaluate_references
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import REFERENCE_POLICIES, PlannerSettings, as_json
from qpwm.study.reports.declarations import Audit, Report, built_in_domains, from_audit
from qpwm.study.reports.methods import FOCUS
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import band_style, finish, line_style, reference_style
from qpwm.study.reports.table import Row, Table, contrast_row, exactly, pivot, row
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import run_columns
from qpwm.study.storage.runs import load_models
from qpwm.study.workflow.layout import terminal_runs
from qpwm.tasks.settings import ReplaySettings

AUDIT = Audit(
    stores=lambda domain: ["worlds"],
    runs=lambda settings, domain: terminal_runs(settings, [domain], settings.conditions),
    arguments=lambda settings: [
        settings.evaluation.episodes,
        as_json(settings.planner),
        as_json(settings.replay),
    ],
)
TABLE = Report(
    "Success under graded shifts",
    "A contrast of areas includes any lead on id, so read it beside that column.",
    from_audit("severity", built_in_domains),
    extra=True,
)
FIGURE = TABLE._replace(
    title="Success as a shift grows harder",
    guide="A method is more robust if its line stays up further to the right; one that starts low "
    "never learned the task.",
)

_MEAN = "mean of all"
_FLOOR, _CEILING, _COST = 0.15, 0.85, 0.1
_BOUNDS_NOTE = (
    "memoryless is a bound that was not played; CartPole's optimal is a fixed controller."
)
_NOTE = (
    "These shifts are ours, and not the paper's. Each level replays the starts of id with one "
    "thing changed. The area is the mean over the held-out levels. Brackets are 95% bootstrap "
    "intervals over seeds, then episodes; contrasts are paired. A level can rank methods if their "
    f"mean lies from {_FLOOR} to {_CEILING}, and at least {_COST} below that on id. {_BOUNDS_NOTE}"
)


def measure(
    data: Path, out: Path, episodes: int, planner: str, replay: str, runs: list[Path]
) -> None:
    """Play RUNS and the reference policies on each level. PLANNER and REPLAY are config as JSON."""
    cem, behaviour = parse_section(PlannerSettings, planner), parse_section(ReplaySettings, replay)
    use_device("cpu", threads=1)
    folder, (models, trained) = DataFolder(data), load_models(runs)
    domain, discount, played = trained[0]["domain"], trained[0]["training"]["discount"], []
    for value, split in levels(domain, folder.task, folder.splits().splits["id"]).items():
        level = {"level": float(value), "memoryless": split.memoryless or np.nan}
        for model, run in zip(models, trained, strict=True):
            plan = Planner(model, cem, discount)
            columns = evaluate_model(split, plan, run["seed"], "id", episodes)
            played.append(run_columns(pd.DataFrame(columns | level), run))
        for seed in dict.fromkeys(run["seed"] for run in trained):
            policies = evaluate_references(split, cem, behaviour, discount, seed, "id", episodes)
            played += [
                pd.DataFrame(
                    {"domain": domain, "condition": name, "seed": seed, **columns, **level}
                )
                for name, columns in policies.items()
            ]
    made_by = folder.made_by("worlds") | {"planner": asdict(cem), "episodes": episodes}
    save_audit(out, pd.concat(played), made_by | {"replay": asdict(behaviour)}, trained)


def table(results: Results) -> Table:
    """Tabulate success at each level, the areas' contrasts, and which levels can rank methods."""
    found, views, notes = [], {}, [*results.notes(), _NOTE]
    for domain in results.values("domain"):
        found.append(rows := pd.DataFrame(_domain_rows(results, domain)))
        cells = rows.replace({"split": {"": "area"}})
        is_contrast, changed = (
            cells["quantity"] == "severity_area_points",
            grades_of(domain).changed,
        )
        views[f"{domain}, by {changed}"] = pivot(cells[~is_contrast], "condition", "split")
        if len(contrasts := cells[is_contrast]):
            views[f"{domain}, contrasts in points"] = pivot(contrasts, "condition", "split", 1)
        mean = select(cells, condition=_MEAN, quantity="success").set_index("split")["value"]
        can_rank = mean.between(_FLOOR, _CEILING) & (mean <= mean["id"] - _COST)
        notes.append(f"In {domain} that is: {', '.join(mean.index[can_rank]) or 'no level'}.")
    return Table(TABLE.title, pd.concat(found).assign(**results.stamp()), views, notes)


def figure(results: Results) -> Figure:
    """Plot each method's success against the level of the shift, with a panel for each domain."""
    domains = results.values("domain")
    drawn, panels = canvas(ceil(len(domains) / 3), min(3, len(domains)), height=3)
    for axes in panels.flat[len(domains) :]:
        axes.remove()
    for domain, axes in zip(domains, panels.flat, strict=False):
        audit = select(results.audit, domain=domain)
        labels = _level_labels(audit)
        for name, played in audit.groupby("condition", sort=False):
            seeds = played.groupby(["level", "seed"])["success"].mean().unstack().loc[list(labels)]
            x, mean = list(labels.values()), seeds.mean(axis=1)
            if name in REFERENCE_POLICIES:
                axes.plot(x, mean, **reference_style(name))
            else:
                axes.plot(x, mean, **line_style(name))
                axes.fill_between(x, seeds.min(axis=1), seeds.max(axis=1), **band_style(name))
        axes.axhline(audit["memoryless"].iloc[0], **reference_style("memoryless"))
        axes.set(title=domain, xlabel=grades_of(domain).changed, ylim=(-0.03, 1.03))
    for axes in panels[:, 0]:
        axes.set_ylabel("success")
    title = f"{TABLE.title}: mean and range over seeds"
    return finish(drawn, results, title, _BOUNDS_NOTE, intervals=False)


def _level_labels(audit: pd.DataFrame) -> dict[float, str]:
    """Name one domain's levels: the first is `id`, and the others go by their values."""
    usual, *held_out = audit["level"].unique()
    return {usual: "id"} | {value: f"{value:g}" for value in held_out}


def _domain_rows(results: Results, domain: str) -> Iterator[Row]:
    """Yield each condition's success by level and its area, then the aligning methods' leads."""
    audit = select(results.audit, domain=domain)
    labels = _level_labels(audit)
    curves = {  # [level, 1, seed, episode]
        name: np.stack(
            [results.matched(select(played, level=level), "success") for level in labels]
        )
        for name, played in audit.groupby("condition", sort=False)
    }
    methods = {name: curve for name, curve in curves.items() if name not in REFERENCE_POLICIES}
    curves = methods | {_MEAN: np.mean(list(methods.values()), axis=0)} | curves
    for name, curve in curves.items():
        for label, values in zip(labels.values(), curve, strict=True):
            yield row("success", domain, name, label, results.interval(values))
        yield row("severity_area", domain, name, "", results.interval(curve[1:].mean(0)))
    for label in labels.values():
        yield row("success", domain, "memoryless", label, exactly(audit["memoryless"].iloc[0]))
    aligning = [
        name for name in methods if name == FOCUS or results.conditions[name]["objective"] in OURS
    ]
    for number, first in enumerate(aligning):
        for second in (name for name in methods if name not in aligning[number:]):
            points = results.interval(100 * (methods[first] - methods[second])[1:].mean(0))
            yield contrast_row("severity_area_points", domain, first, second, "", points)
