"""`qpwm estimate`: Snakemake lists a target's jobs, and the cost model prices them."""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time
from timeit import repeat
from typing import Any, NamedTuple

import torch
import yaml

from qpwm.errors import QpwmError, nearest
from qpwm.plugins import is_id, is_pomdp
from qpwm.study.agent.models.devices import use_device
from qpwm.study.config.loading import ROOT
from qpwm.study.config.settings import Settings
from qpwm.study.workflow.costs import PROBE, cost, rates
from qpwm.study.workflow.layout import SWEEP, job_of, next_candidate
from qpwm.study.workflow.targets import EXPORTS, TARGETS
from qpwm.study.workflow.work import domain_of
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.settings import TaskSettings

_DATA_STAGES = (
    *("compile", "splits", "replay", "histories", "vae"),
    *("posteriors", "responses", "pairs", "oracle", "export"),
)
_REST = "references, reports"
_GROUPS = "data", SWEEP, "train", "evaluate", "audits", "agents", _REST  # in the order shown


class Total(NamedTuple):
    """The expected cost of a group of jobs, which is one line of the estimate."""

    group: str
    jobs: int
    seconds: float  # summed over the jobs
    longest: float  # seconds of the longest job
    megabytes: float  # of disk


def expected_totals(settings: Settings, jobs: list[str]) -> tuple[list[Total], torch.device]:
    """Return what each group of the jobs would cost on this machine, and the device it assumes."""
    device = use_device(settings.compute.device, threads=1)
    custom = set(map(domain_of, jobs)) & set(settings.tasks)
    step_seconds = {name: _step_seconds(settings.tasks[name]) for name in custom}
    pace, by_group = slowness(), defaultdict(list)
    for job in jobs:
        on_gpu = device.type == "cuda" and job.startswith(("train/", "evaluate/"))
        # A custom environment's steps were timed here, so they must not be scaled again.
        expected = cost(settings, job, on_gpu, step_seconds.get(domain_of(job), 0) / pace)
        seconds = expected.seconds if on_gpu else expected.seconds * pace
        by_group[_group_of(job)].append((seconds, expected.disk_mb))
    totals = []
    for group in filter(by_group.__contains__, _GROUPS):
        times, sizes = zip(*by_group[group], strict=True)
        totals.append(Total(group, len(times), sum(times), max(times), sum(sizes)))
    return totals, device


def elapsed_seconds(totals: list[Total], at_once: int) -> float:
    """Return the time from start to end. No group can finish sooner than its longest job."""
    shared = sum(total.seconds for total in totals) / at_once
    return max(shared, sum(total.longest for total in totals))


def growth_seconds(settings: Settings, totals: list[Total]) -> float:
    """Return the most time that the sweep can take beyond its total, if its grids grow."""
    grid = settings.selection.candidates
    if not next_candidate(grid, max(grid)):
        return 0
    sweep_seconds = sum(total.seconds for total in totals if total.group == SWEEP)
    return sweep_seconds * settings.selection.grow / len(grid)


def planned_jobs(settings: Settings, layers: Sequence[Mapping[str, Any]], target: str) -> list[str]:
    """Name the jobs that a target needs from scratch, by a dry run in an empty folder.

    `layers` are the overrides that gave `settings`. Nothing is written to their results folder.
    """
    if target not in (valid := [*TARGETS, *EXPORTS]):
        raise QpwmError(f"There is no target '{target}'. {nearest(target, valid)}")
    with TemporaryDirectory() as scratch:
        files = []
        for number, layer in enumerate([*layers, _for_another_folder(settings)]):
            files.append(Path(scratch, f"{number}.yaml"))
            files[-1].write_text(yaml.safe_dump(layer, sort_keys=False))
        snakemake = [sys.executable, "-m", "snakemake", "-s", str(ROOT / "Snakefile")]
        command = [*snakemake, target, "--dry-run", "--configfile", *map(str, files)]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    if done.returncode:
        raise QpwmError(f"Snakemake could not plan {target}:\n{done.stderr}")
    return [job_of(log, "results") for log in re.findall(r"^ +log: (.+)$", done.stdout, re.M)]


def slowness() -> float:
    """Return how many times as long this machine takes as the one that measured the costs."""
    return probe_seconds() / rates()["seconds"][PROBE]


def probe_seconds() -> float:
    """Time a small recurrence and its gradient, as a measure of one core's speed."""
    cell, inputs = torch.nn.GRUCell(64, 128), torch.ones(50, 64)

    def unroll() -> None:
        """Run the recurrence forward and backward once."""
        state = torch.zeros(50, 128)
        for _ in range(30):
            state = cell(inputs, state)
        state.sum().backward()

    return median(repeat(unroll, timer=process_time, number=1, repeat=30))


def _group_of(job: str) -> str:
    """Name the line of the estimate that a job is counted in."""
    stage = job.partition("/")[0]
    if stage in ("train", "evaluate"):
        return SWEEP if job.startswith(f"{stage}/{SWEEP}/") else stage
    if stage in _DATA_STAGES:
        return "data"
    return {"audit": "audits", "agents": "agents"}.get(stage, _REST)


def _step_seconds(task: TaskSettings) -> float:
    """Time one step of a custom task. A task that is compiled to tables counts as 0."""
    if is_pomdp(task.source):
        return 0
    return compile_custom(replace(task, select=0)).task.step_seconds()


def _for_another_folder(settings: Settings) -> dict[str, Any]:
    """Return overrides that plan the same study from any folder, and keep its results there."""
    overrides: dict[str, Any] = {"results": "results", "domains": settings.domains}
    for name, task in settings.tasks.items():
        overrides[f"tasks.{name}.source"] = _absolute(task.source)
        if task.policy:
            overrides[f"tasks.{name}.policy"] = _absolute(task.policy)
    for name, condition in settings.definitions.items():
        for part, source in condition.files().items():
            overrides[f"definitions.{name}.{part}"] = _absolute(source)
    return overrides


def _absolute(source: str) -> str:
    """Give a source's file by its absolute path. A Gymnasium id stays as it is."""
    return source if is_id(source) else str(Path(source).expanduser().absolute())
