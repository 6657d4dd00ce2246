"""What a target will cost here: each job's share of its domain's timings."""

import subprocess
import sys
from collections import Counter
from typing import NamedTuple

import torch

from qpwm.models.devices import use_device
from qpwm.settings import Settings
from qpwm.study.jobs import DATA_STAGES, Job
from qpwm.study.timings import Timings, seconds_of

_RUN_TABLE_BYTES = 70_000
_REPORT_BYTES = 200_000
_JOB_IMPORTS = "import pandas, qpwm.config, qpwm.store.arrays, qpwm.training.trainer"


class Cost(NamedTuple):
    stage: str
    jobs: int
    seconds: float  # summed over the jobs
    longest: float  # seconds of the longest job
    bytes: float


def estimate(settings: Settings, jobs: list[Job]) -> tuple[list[Cost], torch.device]:
    device = use_device(
        settings.compute.device, settings.compute.threads, settings.training.precision
    )
    start = seconds_of(lambda: subprocess.run([sys.executable, "-c", _JOB_IMPORTS], check=True))
    n_data = Counter(job.domain for job in jobs if job.stage in DATA_STAGES)
    domains = {name: Timings(settings, name, device) for name in n_data}

    def share(job: Job) -> tuple[str, float, float]:
        """A job's stage in the summary, its seconds of work and its bytes."""
        if job.stage in ("select", "yardsticks", "report"):
            return "yardsticks, reports", start, _REPORT_BYTES * (job.stage == "report")
        own = domains[job.domain]
        if job.stage == "train":
            return "train", own.training_seconds(job.runs), len(job.runs) * own.run_bytes()
        if job.stage == "evaluate":
            return "evaluate", own.evaluation_seconds(job.runs[0]), _RUN_TABLE_BYTES
        if job.stage in DATA_STAGES:
            return (
                "data",
                own.data_seconds / n_data[job.domain],
                own.data_bytes / n_data[job.domain],
            )
        return "audits", start + own.audit_seconds(job), _RUN_TABLE_BYTES

    shares, costs = list(map(share, jobs)), []
    for stage in ("data", "train", "evaluate", "audits", "yardsticks, reports"):
        if own := [(start + seconds, size) for name, seconds, size in shares if name == stage]:
            work, sizes = zip(*own, strict=True)
            costs.append(Cost(stage, len(work), sum(work), max(work), sum(sizes)))
    return costs, device
