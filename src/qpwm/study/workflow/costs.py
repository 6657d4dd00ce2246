"""What a job costs: the one model behind `qpwm estimate`, the time left, and a cluster's requests.

`work.py` counts what a job does, and its start-up is one of those counts. A cost is the sum of each
count times its rate in `costs.csv`, which `python -m benchmarks costs` measures on one core.
"""

import csv
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

from qpwm.plugins import is_pomdp
from qpwm.study.config.settings import Settings
from qpwm.study.workflow.work import Work, domain_of, work_of

TABLE = Path(__file__).with_name("costs.csv")
PROBE = "speed probe"  # the row that says how fast the table's machine was

# A distance is four bytes, and a job that holds a matrix of them may hold a copy too.
_MEMORY_MB, _DISK_MB = {"distances held": 8e-6}, {"distances saved": 4e-6}

# From the H200 in docs/performance.md. A GPU takes a fixed time to launch each step. It does the
# arithmetic like a core that takes this long over the speed probe, at 40 times a Zen 5's pace.
_GPU_LAUNCH_SECONDS = {"unrolled steps": 1.6e-4, "planned actions": 7e-4}
_GPU_PROBE_SECONDS = 3e-4

# A cluster's job asks for so many times what it is expected to need, and for some more to spare.
_TIME_FACTOR, _SPARE_MINUTES = 4, 10
_MEMORY_FACTOR, _SPARE_MB = 1.5, 1000
# More is spared where the cost is a guess: for an audit, and for a job that runs a custom task.
_GUESS_MINUTES, _GUESS_MB = 60, 3000
_GUESSED_STEP_SECONDS = 1e-5  # of a custom environment, which the rules do not start


class Cost(NamedTuple):
    """What a job is expected to use. Its fields are the resources that the table has rates for."""

    seconds: float
    memory_mb: float
    disk_mb: float


class Request(NamedTuple):
    """What a job asks of SLURM. Its fields are the names of Snakemake's resources."""

    mem_mb: int
    runtime: int  # minutes
    gpu: int | None
    slurm_account: str | None
    slurm_partition: str | None


@cache
def rates() -> dict[str, dict[str, float]]:
    """Read the table: for each resource, how much of it one unit of each count uses."""
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(TABLE.read_text(encoding="utf-8").splitlines()):
        table[row["resource"]][row["count"]] = float(row["rate"])
    return dict(table)


def price(work: Work, rate_of: Mapping[str, float]) -> float:
    """Add up each count times its rate. A count with no rate is free."""
    return sum(amount * rate_of.get(count, 0) for count, amount in work.items())


def cost(settings: Settings, job: str, gpu: bool = False, step_seconds: float = 0) -> Cost:
    """Return what a job is expected to use, on the machine that the table was measured on.

    `gpu` applies only to training and evaluation. `step_seconds` is the time of one step of the
    job's task, if that is stepped in plain Python.
    """
    work, table = work_of(settings, job, stepped_in_python=step_seconds > 0), rates()
    seconds = price(work, table["seconds"])
    if gpu and job.startswith(("train/", "evaluate/")):
        start_up = table["seconds"]["jobs"] + table["seconds"]["imports"]
        arithmetic = (seconds - start_up) * _GPU_PROBE_SECONDS / table["seconds"][PROBE]
        seconds = start_up + arithmetic + price(work, _GPU_LAUNCH_SECONDS)
    return Cost(
        seconds + price(work, {"environment steps": step_seconds}),
        price(work, table["memory_mb"] | _MEMORY_MB),
        price(work, table["disk_mb"] | _DISK_MB),
    )


def request(settings: Settings, job: str, attempt: int) -> Request:
    """Return what a job asks of SLURM, which is well above what it is expected to use.

    Each further attempt adds half of the first one's memory, and all of its time.
    """
    stage, cluster = job.partition("/")[0], settings.cluster
    task, gpu = settings.tasks.get(domain_of(job)), uses_gpu(settings, stage)
    is_program = task is not None and not is_pomdp(task.source)
    expected = cost(settings, job, gpu, _GUESSED_STEP_SECONDS if is_program else 0)
    minutes = _SPARE_MINUTES + _TIME_FACTOR * expected.seconds / 60
    megabytes = _SPARE_MB + _MEMORY_FACTOR * expected.memory_mb
    runs_custom_task = task is not None and stage not in ("train", "pairs", "histories")
    if runs_custom_task or stage == "audit":
        minutes += _GUESS_MINUTES
        megabytes += _GUESS_MB
    if runs_custom_task and is_program:  # which may be any number of times slower than guessed
        minutes += cluster.max_minutes / 4
    return Request(
        mem_mb=(1 + attempt) * ceil(megabytes / 2),
        runtime=min(attempt * ceil(minutes), cluster.max_minutes),
        gpu=1 if gpu else None,
        slurm_account=cluster.account,
        slurm_partition=(cluster.gpu_partition if gpu else None) or cluster.partition,
    )


def uses_gpu(settings: Settings, stage: str) -> bool:
    """Say whether a stage's jobs ask a cluster for a GPU.

    With `auto`, planning stays on CPUs, which are easier to get.
    """
    if stage == "train":
        return settings.compute.device in ("auto", "cuda")
    return stage == "evaluate" and settings.compute.device == "cuda"
