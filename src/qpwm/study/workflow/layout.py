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
    """One trained model. Its fields are the parts of its folder's path."""

    series: str
    domain: str
    condition: str
    coefficient: str
    seed: int

    @property
    def folder(self) -> str:
        """The run's folder, named from the results folder."""
        return "/".join(map(str, self))


def run_of(name: str) -> Run | None:
    """Return the run whose folder holds a file of the results folder, if any does."""
    match Path(name).parts:
        case series, domain, condition, coefficient, seed, _ if seed.isdecimal():
            return Run(series, domain, condition, coefficient, int(seed))
    return None


def runnable(settings: Settings, named: bool) -> Settings:
    """Return the settings without the domains that need GL, if this machine lacks it.

    A domain stays if it is already compiled, or if the user `named` it in `domains`.
    """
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
    """Narrow the settings to the quickstart's: one domain, a few seeds and no sweep."""
    domain, seeds = settings.quickstart.domain, settings.seeds[: settings.quickstart.seeds]
    return replace(settings, domains=[domain], seeds=seeds, coefficients="published")


def terminal_runs(settings: Settings, domains: list[str], conditions: list[str]) -> list[Run]:
    """List the runs that are reported: one for each domain, condition and seed."""

    def coefficient(condition: Condition) -> str:
        """Name the condition's coefficient as its folder does."""
        swept = condition.selected_as and settings.coefficients == SELECTED
        return SELECTED if swept else _number(condition.coefficient)

    return [
        Run(TERMINAL, domain, name, coefficient(settings.definitions[name]), seed)
        for domain, name, seed in product(domains, conditions, settings.seeds)
    ]


def sweep_runs(settings: Settings, method: str, added: Sequence[float] = ()) -> list[Run]:
    """List the runs that a method's coefficient is chosen on, with any `added` candidates."""
    candidates = [*settings.selection.candidates, *added]
    grid = product(settings.selection.domains, candidates, settings.tuning_seeds)
    return [Run(SWEEP, domain, method, _number(c), seed) for domain, c, seed in grid]


def next_candidate(candidates: Sequence[float], chosen: float) -> float | None:
    """Return a candidate ten times further out, if the chosen one is at an edge of the grid.

    Neither 0 nor a grid's only candidate counts as an edge.
    """
    if len(candidates) == 1 or chosen == 0 or chosen not in (min(candidates), max(candidates)):
        return None
    factor = 10 if chosen == max(candidates) else 0.1
    return float(f"{chosen * factor:.12g}")


def dose_runs(settings: Settings) -> list[Run]:
    """List the dose-response study's runs, with `base`, which is every condition at dose 0."""
    dose = settings.dose_response
    grid = product(dose.domains, dose.conditions, dose.coefficients, settings.seeds)
    runs = [Run(TERMINAL, domain, name, _number(c), seed) for domain, name, c, seed in grid]
    return list(dict.fromkeys([*terminal_runs(settings, dose.domains, ["base"]), *runs]))


def sensitivity_runs(settings: Settings) -> list[Run]:
    """List the runs of the KL weight's sweep.

    They use the published coefficients, since the KL weight is chosen before any coefficient is.
    """
    tuning = replace(settings, seeds=settings.tuning_seeds, coefficients="published")
    return [
        run._replace(series=f"kl-{_number(weight)}")
        for weight in settings.sensitivity.kl_weights
        for run in terminal_runs(tuning, [settings.sensitivity.domain], settings.conditions)
    ]


def updates(settings: Settings, domain: str) -> int:
    """Return how many updates a model trains for. Domains with many goals train for longer."""
    return settings.training.updates * (settings.coverage.longer if domain in MANY_GOALS else 1)


def training_config(
    settings: Settings, series: str, domain: str, condition: str, coefficient: str
) -> TrainingConfig:
    """Return the settings that a run is trained with.

    A selected coefficient is 0 here: the training job reads it from the selection.
    """
    training = replace(settings.training, updates=updates(settings, domain))
    if series.startswith("kl-"):
        training = replace(training, kl_weight=float(series.removeprefix("kl-")))
    number = 0.0 if coefficient == SELECTED else float(coefficient)
    definition = replace(settings.definitions[condition], coefficient=number, selected_as=None)
    return TrainingConfig(definition, settings.model, training)


def splits_store(settings: Settings, domain: str) -> str:
    """Name the store that holds all of a domain's evaluation splits.

    A custom task's held-out splits have a separate one, so that adding a split trains nothing.
    """
    return "splits" if domain in settings.tasks and settings.tasks[domain].splits else "worlds"


def training_stores(condition: Condition) -> list[str]:
    """Name the stores of its domain's data folder that a training job reads."""
    stores = ["task", "train/replay"]
    if is_supervised(condition.objective):
        stores += ["train/histories", "train/posteriors", "train/profiles", "train/pairs"]
    if condition.targets == "realised":
        stores.append("origins")
    return stores


def stacks(settings: Settings, earlier: Sequence[list[int]] = ()) -> list[list[int]]:
    """Group the seeds into stacks, each trained by one job. New seeds join no `earlier` stack."""
    size, groups = settings.compute.stack, []
    for seeds in (settings.seeds, settings.tuning_seeds):
        for stack in earlier:
            if kept := [seed for seed in stack if seed in seeds]:
                groups.append(kept)
        new = [seed for seed in seeds if not any(seed in stack for stack in earlier)]
        groups += [new[i : i + size] for i in range(0, len(new), size)]
    return groups


def report_files(target: str) -> list[str]:
    """Name a target's files: for table_main, tables/main.csv and its other formats."""
    if single := {"episodes": "episodes.parquet", "report": "report/index.html"}.get(target):
        return [single]
    kind, name = target.split("_", 1)
    suffixes = ("csv", "md", "tex", "html") if kind == "table" else ("png", "pdf")
    return [f"{kind}s/{name}.{suffix}" for suffix in (*suffixes, "json")]


def animated_run(settings: Settings, domain: str) -> Run:
    """Choose the run that a domain's GIF shows: QP's first seed, or else the last condition's."""
    condition = "qp" if "qp" in settings.conditions else settings.conditions[-1]
    return terminal_runs(settings, [domain], [condition])[0]


def animation_files(settings: Settings) -> list[str]:
    """Name the GIF of each domain that can be drawn on this machine."""
    drawn = [d for d in settings.domains if d in ENVS and (not needs_gl(d) or has_gl())]
    return list(map(animation_file, drawn))


def animation_file(domain: str) -> str:
    """Give the path of a domain's GIF, relative to the results folder."""
    return f"animations/{domain}.gif"


def export_file(domain: str, part: str) -> str:
    """Name the export of a domain's "train" or "heldout" histories, from the results folder."""
    return f"exports/{domain}-{part}.npz"


def _number(value: float) -> str:
    """Write a number as a folder's name: 1.0 as "1", and 0.5 as "0.5"."""
    return repr(float(value)).removesuffix(".0")


def job_of(log: str, results: str) -> str:
    """Return a job's name, which is its log's path within logs/, without the suffix."""
    return Path(log).relative_to(Path(results, "logs")).as_posix().removesuffix(".log")
