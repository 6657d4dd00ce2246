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
from timeit import repeat
from typing import Any, NamedTuple

import torch
import yaml

from qpwm.errors import QpwmError, nearest
from qpwm.plugins import is_id, is_pomdp
from qpwm.study.agent.models.devices import use_device
from qpwm.study.config.loading import ROOT
from qpwm.study.config.settings import Settings
from qpwm.study.workflow.costs import cost, domain_of
from qpwm.study.workflow.layout import SWEEP, job_of, next_candidate
from qpwm.study.workflow.targets import EXPORTS, TARGETS
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.settings import TaskSettings

_GROUPS = {
    "data": (
        "compile",
        "splits",
        "replay",
        "histories",
        "vae",
        "posteriors",
        "responses",
        "pairs",
        "oracle",
        "export",
    ),
    "train": ("train",),
    "evaluate": ("evaluate",),
    "audits": ("audit",),
}
_REST = "references, reports"
_ORDER = "data", SWEEP, "train", "evaluate", "audits", _REST
_PROBE_SECONDS = 0.0125  # of `slowness`'s work, on the machine that the cost model describes


class Total(NamedTuple):
    stage: str
    jobs: int
    seconds: float  # summed over the jobs
    longest: float  # seconds of the longest job
    megabytes: float


def estimate(s: Settings, jobs: list[str]) -> tuple[list[Total], torch.device]:
    device = use_device(s.compute.device, threads=1)
    steps = {
        name: _step_seconds(s.tasks[name]) for name in set(map(domain_of, jobs)) & set(s.tasks)
    }
    pace, costs = slowness(), defaultdict(list)
    for job in jobs:
        stage, gpu = job.partition("/")[0], device.type == "cuda"
        # A custom environment's steps were timed here, so they must not be scaled again.
        seconds, _, megabytes = cost(s, job, gpu, steps.get(domain_of(job), 0) / pace)
        group = next((name for name, stages in _GROUPS.items() if stage in stages), _REST)
        costs[SWEEP if job.startswith(f"{group}/{SWEEP}/") else group].append(
            (seconds * (1 if gpu and stage in ("train", "evaluate") else pace), megabytes)
        )
    totals = []
    for group in (name for name in _ORDER if name in costs):
        times, sizes = zip(*costs[group], strict=True)
        totals.append(Total(group, len(times), sum(times), max(times), sum(sizes)))
    return totals, device


def growth(s: Settings, totals: list[Total]) -> float:
    """The most seconds that growing grids add to the sweep."""
    grid, swept = s.selection.candidates, sum(one.seconds for one in totals if one.stage == SWEEP)
    return swept * s.selection.grow / len(grid) if next_candidate(grid, max(grid)) else 0


def planned_jobs(s: Settings, layers: Sequence[Mapping[str, Any]], target: str) -> list[str]:
    """From scratch, by name. `layers` gave the settings; nothing is written where they point."""
    if target not in (valid := [*TARGETS, *EXPORTS]):
        raise QpwmError(f"There is no target '{target}'. {nearest(target, valid)}")
    elsewhere: dict[str, Any] = {"results": "results", "domains": s.domains}
    for name, task in s.tasks.items():
        sources = {"source": task.source, "policy": task.policy}
        elsewhere[f"tasks.{name}"] = {key: _absolute(one) for key, one in sources.items() if one}
    for name, condition in s.definitions.items():
        elsewhere |= {
            f"definitions.{name}.{k}": _absolute(one) for k, one in condition.files().items()
        }
    with TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number}.yaml") for number in range(len(layers) + 1)]
        for file, layer in zip(files, [*layers, elsewhere], strict=True):
            file.write_text(yaml.safe_dump(layer, sort_keys=False))
        command = [
            sys.executable,
            "-m",
            "snakemake",
            target,
            "--dry-run",
            "-s",
            f"{ROOT}/Snakefile",
        ]
        done = subprocess.run(
            [*command, "--configfile", *files], cwd=scratch, capture_output=True, text=True
        )
    if done.returncode:
        raise QpwmError(f"Snakemake could not plan {target}:\n{done.stderr}")
    return [job_of(log, "results") for log in re.findall(r"^ +log: (.+)$", done.stdout, re.M)]


def slowness() -> float:
    """How many times as long as the cost model's machine this one takes over a small recurrence."""
    cell, inputs = torch.nn.GRUCell(64, 128), torch.ones(50, 64)

    def work() -> None:
        state = torch.zeros(50, 128)
        for _ in range(30):
            state = cell(inputs, state)
        state.sum().backward()

    return median(repeat(work, number=1, repeat=30)) / _PROBE_SECONDS


def _step_seconds(task: TaskSettings) -> float:
    return (
        compile_custom(replace(task, select=0)).task.step_seconds()
        if not is_pomdp(task.source)
        else 0
    )


def _absolute(source: str) -> str:
    return source if is_id(source) else str(Path(source).expanduser().absolute())
