"""Which runs a study holds, and their folders. The Snakefile imports this, so it stays light."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from qpwm.domains import DOMAINS, INSTALL_GL, has_gl
from qpwm.settings import Recipe, Settings

TERMINAL = "runs"  # the series of reported models; "kl-<weight>" are those of the KL sweep


class Run(NamedTuple):
    series: str
    domain: str
    condition: str
    seed: int


def runnable(settings: Settings, named: bool) -> Settings:
    """Without the domains that cannot be compiled here for want of GL, unless they were named."""
    data = Path(settings.results).expanduser() / "data"
    pending = [
        d for d in settings.domains if DOMAINS[d].needs_gl and not (data / d / "task.zarr").exists()
    ]
    if named or not pending or has_gl():
        return settings
    print(
        f"Leaving out {', '.join(pending)}: the GL libraries are missing. Run: {INSTALL_GL}",
        file=sys.stderr,
    )
    return replace(settings, domains=[d for d in settings.domains if d not in pending])


def terminal_runs(settings: Settings, quickstart: bool = False) -> list[Run]:
    domains = [settings.quickstart.domain] if quickstart else settings.domains
    seeds = settings.seeds[: settings.quickstart.seeds] if quickstart else settings.seeds
    return [
        Run(TERMINAL, d, c, seed) for d in domains for c in settings.conditions for seed in seeds
    ]


def sensitivity_runs(settings: Settings) -> list[Run]:
    return [
        Run(f"kl-{_number(weight)}", settings.sensitivity.domain, condition, seed)
        for weight in settings.sensitivity.kl_weights
        for condition in settings.conditions
        for seed in settings.tuning_seeds
    ]


def folder(settings: Settings, run: Run) -> str:
    """Within the results folder."""
    coefficient = _number(settings.definitions[run.condition].coefficient)
    return f"{run.series}/{run.domain}/{run.condition}/{coefficient}/{run.seed}"


def recipe(settings: Settings, series: str, condition: str, coefficient: float) -> Recipe:
    training = settings.training
    if series != TERMINAL:
        training = replace(training, kl_weight=float(series.removeprefix("kl-")))
    return Recipe(
        replace(settings.definitions[condition], coefficient=coefficient), settings.model, training
    )


def stacks(settings: Settings) -> list[list[int]]:
    """The groups of seeds that are trained in one job."""
    size = settings.compute.stack
    lists = settings.seeds, settings.tuning_seeds
    return [seeds[i : i + size] for seeds in lists for i in range(0, len(seeds), size)]


def report_files(target: str) -> list[str]:
    """table_main -> tables/main.csv and the rest."""
    if target == "episodes":
        return ["episodes.parquet"]
    kind, name = target.split("_", 1)
    suffixes = {"table": ("csv", "md", "tex"), "figure": ("png", "pdf")}[kind]
    return [f"{kind}s/{name}.{suffix}" for suffix in suffixes]


def as_json(section: Any) -> str:
    return json.dumps(asdict(section))


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
