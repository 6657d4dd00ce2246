"""What `qpwm estimate` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from qpwm.study.config.settings import Settings
from qpwm.study.workflow import estimate, machine


def print_estimate(
    settings: Settings, layers: Sequence[Mapping[str, Any]], target: str, cores: int | None
) -> None:
    """Print a target's jobs, hours and disk by stage. `layers` are the overrides in `settings`."""
    jobs = estimate.planned_jobs(settings, layers, target)
    totals, device = estimate.expected_totals(settings, jobs)
    rows = [(total.group, total.jobs, total.seconds / 3600, total.megabytes) for total in totals]
    job_hours = sum(total.seconds for total in totals) / 3600
    rows.append(("total", len(jobs), job_hours, sum(total.megabytes for total in totals)))
    print(f"{target}, preset {settings.preset}, on {device.type}, from scratch:\n")
    headers = "stage", "jobs", "job-hours", "disk (MB)"
    print(tabulate(rows, headers, floatfmt=("", "", ",.3f", ",.1f")))

    cores = cores or machine.cores()
    at_once = 1 if device.type == "cuda" else max(1, cores // settings.compute.threads)
    hours = estimate.elapsed_seconds(totals, at_once) / 3600
    minutes = f" ({60 * hours:.1f} minutes)" if hours < 2 else ""
    print(f"\nAbout {hours:,.2f} hours{minutes}, running {at_once} at a time.")
    if more := estimate.growth_seconds(settings, totals) / 3600:
        times = settings.selection.grow
        print(f"If every grid grows {times} times, the sweep takes {more:,.2f} job-hours more.")
