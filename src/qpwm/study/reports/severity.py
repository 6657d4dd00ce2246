"""`table_severity` and `figure_severity`: success as a held-out shift grows harder."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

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
from qpwm.study.config.settings import REFERENCE_POLICIES, PlannerSettings
from qpwm.study.reports.main import FOCUS
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import REFERENCE_DASHES, finish, line_style
from qpwm.study.reports.table import Table, exactly, pivot, row
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import run_columns
from qpwm.study.storage.runs import load_models
from qpwm.tasks.settings import ReplaySettings

_TITLE, _MEAN = "Success under graded shifts", "mean of all"
_FLOOR, _CEILING, _COST = 0.15, 0.85, 0.1
_NOTE = (
    "These shifts are ours, and not the paper's. Each level replays the starts of id with one "
    "thing changed. The area is the mean over the held-out levels. Brackets are 95% bootstrap "
    "intervals over seeds, then episodes; contrasts are paired. A level can rank methods if their "
    f"mean lies from {_FLOOR} to {_CEILING}, and at least {_COST} below that on id."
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
                pd.DataFrame({"domain": domain, "condition": name, "seed": seed, **own, **level})
                for name, own in policies.items()
            ]
    made_by = folder.made_by("worlds") | {"planner": asdict(cem), "episodes": episodes}
    save_audit(out, pd.concat(played), made_by | {"replay": asdict(behaviour)}, trained)


def table(results: Results) -> Table:
    rows = pd.DataFrame(one for d in results.values("domain") for one in _rows(results, d))
    views, notes = {}, [*results.notes(), _NOTE]
    for domain, own in rows.groupby("domain", sort=False):
        own = own.replace({"split": {"": "area"}})
        gaps, heading = own["quantity"] == "severity_area_points", grades_of(domain).changed
        views[f"{domain}, by {heading}"] = pivot(own[~gaps], "condition", "split")
        if gaps.any():
            views[f"{domain}, contrasts in points"] = pivot(own[gaps], "condition", "split", 1)
        mean = select(own, condition=_MEAN, quantity="success").set_index("split")["value"]
        ranking = mean.between(_FLOOR, _CEILING) & (mean <= mean["id"] - _COST)
        notes.append(f"In {domain} that is: {', '.join(mean.index[ranking]) or 'no level'}.")
    return Table(_TITLE, rows.assign(**results.stamp()), views, notes)


def figure(results: Results) -> Figure:
    domains = results.values("domain")
    drawn, panels = canvas(-(-len(domains) // 3), min(3, len(domains)), height=3)
    for axes in panels.flat[len(domains) :]:
        axes.remove()
    for domain, axes in zip(domains, panels.flat, strict=False):
        audit = select(results.audit, domain=domain)
        labels = _labels(audit)
        for name, own in audit.groupby("condition", sort=False):
            seeds = own.groupby(["level", "seed"])["success"].mean().unstack().loc[list(labels)]
            x, mean, style = list(labels.values()), seeds.mean(axis=1), line_style(name)
            if name in REFERENCE_POLICIES:
                axes.plot(x, mean, color="black", lw=0.7, ls=REFERENCE_DASHES[name], label=name)
                continue
            axes.plot(x, mean, **style)
            band = seeds.min(axis=1), seeds.max(axis=1)
            axes.fill_between(x, *band, color=style["color"], alpha=0.12, lw=0)
        bound, dashes = audit["memoryless"].iloc[0], REFERENCE_DASHES["memoryless"]
        axes.axhline(bound, color="black", lw=0.7, ls=dashes, label="memoryless")
        axes.set(title=domain, xlabel=grades_of(domain).changed, ylim=(-0.03, 1.03))
    for axes in panels[:, 0]:
        axes.set_ylabel("success")
    return finish(drawn, results, f"{_TITLE}: mean and range over seeds", intervals=False)


def _labels(audit: pd.DataFrame) -> dict[float, str]:
    usual, *held_out = audit["level"].unique()
    return {usual: "id"} | {value: f"{value:g}" for value in held_out}


def _rows(results: Results, domain: str) -> Iterator[dict[str, Any]]:
    labels = _labels(audit := select(results.audit, domain=domain))
    curves = {  # [level, 1, seed, episode]
        name: np.stack([results.matched(select(own, level=one), "success") for one in labels])
        for name, own in audit.groupby("condition", sort=False)
    }
    methods = {name: curve for name, curve in curves.items() if name not in REFERENCE_POLICIES}
    curves = methods | {_MEAN: np.mean(list(methods.values()), axis=0)} | curves
    for name, curve in curves.items():
        for label, values in zip(labels.values(), curve, strict=True):
            yield row("success", domain, name, label, results.interval(values))
        yield row("severity_area", domain, name, "", results.interval(curve[1:].mean(0)))
    for label in labels.values():
        yield row("success", domain, "memoryless", label, exactly(audit["memoryless"].iloc[0]))
    firsts = [n for n in methods if n == FOCUS or results.conditions[n]["objective"] in OURS]
    for i, first in enumerate(firsts):
        for other in (name for name in methods if name not in firsts[i:]):
            points = results.interval(100 * (methods[first] - methods[other])[1:].mean(0))
            yield row("severity_area_points", domain, f"{first}-minus-{other}", "", points)
