"""Which runs a study holds, and their folders. The Snakefile imports this, so it stays light."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from qpwm.envs import ENVS, INSTALL_GL, MANY_GOALS, has_gl, needs_gl
from qpwm.study.agent.objectives import is_supervised
from qpwm.study.config.settings import Condition, Settings, TrainingConfig

# The series of runs: reported models, and the coefficient sweep. "kl-<weight>" are the KL sweep's.
TERMINAL, SWEEP = "runs", "sweep"
SELECTED = "selected"  # in place of a coefficient that is not known until the sweep has run


class Run(NamedTuple):
    series: str
    domain: str
    condition: str
    coefficient: str
    seed: int

    @property
    def folder(self) -> str:
        """Within the results folder."""
        return "/".join(map(str, self))


def run_of(name: str) -> Run | None:
    """Return the run whose folder holds a file of the results folder, if any does."""
    match Path(name).parts:
        case series, domain, condition, coefficient, seed, _ if seed.isdecimal():
            return Run(series, domain, condition, coefficient, int(seed))
    return None


def runnable(settings: Settings, named: bool) -> Settings:
    """Without what cannot be compiled here for want of GL, unless `domains` was set to name it."""
    data, sweep = Path(settings.results).expanduser() / "data", settings.selection
    swept = sweep.domains if settings.coefficients == SELECTED and len(sweep.domains) > 1 else []
    optional = {*settings.domains, *swept} - set(settings.domains if named else ())
    pending = [d for d in optional if needs_gl(d) and not (data / d / "task.zarr").exists()]
    if not pending or has_gl():
        return settings
    print(
        f"Leaving out {', '.join(pending)}: the GL libraries are missing. Run: {INSTALL_GL}",
        file=sys.stderr,
    )
    sweep = replace(sweep, domains=[d for d in swept if d not in pending] or sweep.domains)
    return replace(
        settings, domains=[d for d in settings.domains if d not in pending], selection=sweep
    )


def quickstart(settings: Settings) -> Settings:
    domain, seeds = settings.quickstart.domain, settings.seeds[: settings.quickstart.seeds]
    return replace(settings, domains=[domain], seeds=seeds, coefficients="published")


def terminal_runs(settings: Settings, domains: list[str], conditions: list[str]) -> list[Run]:
    def coefficient(condition: Condition) -> str:
        swept = condition.selected_as and settings.coefficients == SELECTED
        return SELECTED if swept else _number(condition.coefficient)

    return [
        Run(TERMINAL, domain, name, coefficient(settings.definitions[name]), seed)
        for domain, name, seed in product(domains, conditions, settings.seeds)
    ]


def sweep_runs(settings: Settings, method: str, added: Sequence[float] = ()) -> list[Run]:
    candidates = [*settings.selection.candidates, *added]
    grid = product(settings.selection.domains, candidates, settings.tuning_seeds)
    return [Run(SWEEP, domain, method, _number(c), seed) for domain, c, seed in grid]


def beyond(candidates: Sequence[float], chosen: float) -> float | None:
    """The candidate to add, if the chosen one is at an edge. 0 is no edge."""
    factor = {min(candidates): 0.1, max(candidates): 10}.get(chosen)
    return float(f"{chosen * factor:.12g}") if factor and chosen and len(candidates) > 1 else None


def dose_runs(settings: Settings) -> list[Run]:
    """With `base`, which is every condition at 0."""
    dose = settings.dose_response
    grid = product(dose.domains, dose.conditions, dose.coefficients, settings.seeds)
    runs = [Run(TERMINAL, domain, name, _number(c), seed) for domain, name, c, seed in grid]
    return list(dict.fromkeys([*terminal_runs(settings, dose.domains, ["base"]), *runs]))


def sensitivity_runs(settings: Settings) -> list[Run]:
    """At the published coefficients: the KL weight is chosen first, and the sweep is made at it."""
    tuning = replace(settings, seeds=settings.tuning_seeds, coefficients="published")
    return [
        run._replace(series=f"kl-{_number(weight)}")
        for weight in settings.sensitivity.kl_weights
        for run in terminal_runs(tuning, [settings.sensitivity.domain], settings.conditions)
    ]


def updates(settings: Settings, domain: str) -> int:
    return settings.training.updates * (settings.coverage.longer if domain in MANY_GOALS else 1)


def training_config(
    settings: Settings, series: str, domain: str, condition: str, coefficient: str
) -> TrainingConfig:
    """A selected coefficient is 0 here; the training job reads it from the selection."""
    training = replace(settings.training, updates=updates(settings, domain))
    if series.startswith("kl-"):
        training = replace(training, kl_weight=float(series.removeprefix("kl-")))
    number = 0.0 if coefficient == SELECTED else float(coefficient)
    own = replace(settings.definitions[condition], coefficient=number, selected_as=None)
    return TrainingConfig(own, settings.model, training)


def splits_store(settings: Settings, domain: str) -> str:
    """A custom task's held-out splits are compiled apart, so that adding one trains nothing."""
    return "splits" if domain in settings.tasks and settings.tasks[domain].splits else "worlds"


def training_stores(condition: Condition) -> list[str]:
    """What a training job reads of its domain's data folder."""
    stores = ["task", "train/replay"]
    if is_supervised(condition.objective):
        stores += ["train/histories", "train/posteriors", "train/profiles", "train/pairs"]
    return stores + ["origins"] * (condition.targets == "realised")


def stacks(settings: Settings, earlier: Sequence[list[int]] = ()) -> list[list[int]]:
    """The groups of seeds that are trained in one job. New seeds never join an earlier group."""
    size, found = settings.compute.stack, []
    for seeds in (settings.seeds, settings.tuning_seeds):
        found += [kept for stack in earlier if (kept := [s for s in stack if s in seeds])]
        new = [seed for seed in seeds if not any(seed in stack for stack in earlier)]
        found += [new[i : i + size] for i in range(0, len(new), size)]
    return found


def report_files(target: str) -> list[str]:
    """table_main -> tables/main.csv and the rest."""
    if single := {"episodes": "episodes.parquet", "report": "report/index.html"}.get(target):
        return [single]
    kind, name = target.split("_", 1)
    suffixes = ("csv", "md", "tex", "html") if kind == "table" else ("png", "pdf")
    return [f"{kind}s/{name}.{suffix}" for suffix in (*suffixes, "json")]


def animated_run(settings: Settings, domain: str) -> Run:
    """The first seed of QP, or else of the last condition."""
    condition = "qp" if "qp" in settings.conditions else settings.conditions[-1]
    return terminal_runs(settings, [domain], [condition])[0]


def animation_files(settings: Settings) -> list[str]:
    """Of each domain that can be drawn here."""
    drawn = [d for d in settings.domains if d in ENVS and (not needs_gl(d) or has_gl())]
    return list(map(animation_file, drawn))


def animation_file(domain: str) -> str:
    return f"animations/{domain}.gif"


def export_file(domain: str, part: str) -> str:
    return f"exports/{domain}-{part}.npz"


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def job_of(log: str, results: str) -> str:
    """A job's name is where its log is."""
    return Path(log).relative_to(Path(results, "logs")).as_posix().removesuffix(".log")
