"""The scheduler's timers, with Snakemake's own limiter. Nothing here waits: the test fires them."""

import subprocess
from threading import Semaphore
from types import SimpleNamespace

import pytest
from snakemake.scheduling.job_scheduler import JobRateLimiter, JobScheduler
from snakemake.settings.types import MaxJobsPerTimespan

from qpwm.study.workflow import timers
from tests.running import RESULTS, command


@pytest.fixture
def pending(monkeypatch):
    """What each timer that has been started will call."""
    calls = []

    def timer(seconds, call):
        return SimpleNamespace(start=lambda: calls.append(call))

    monkeypatch.setattr(timers, "Timer", timer)
    monkeypatch.setattr("threading.Timer", timer)
    return calls


@pytest.fixture
def scheduler():
    scheduler = JobScheduler.__new__(JobScheduler)
    scheduler.job_rate_limiter = JobRateLimiter(MaxJobsPerTimespan(3, "1h"))
    scheduler._open_jobs = Semaphore(0)
    return scheduler


def rounds(scheduler, count):
    for _ in range(count):
        scheduler._schedule_reevalutation(scheduler.job_rate_limiter.timespan)


def test_snakemake_still_sets_a_timer_in_every_round(scheduler, pending):
    """Once this fails, workflow/timers.py needs another look, and may be able to go."""
    rounds(scheduler, 150)
    assert len(pending) == 150


def test_one_timer_wakes_the_scheduler_and_only_at_its_limit(scheduler, pending):
    timers.wake_only_when_limited(scheduler)
    scheduler.job_rate_limiter.register_jobs(2)
    rounds(scheduler, 150)
    assert not pending

    scheduler.job_rate_limiter.register_jobs(1)
    for _ in range(2):
        rounds(scheduler, 150)
        assert len(pending) == 1 and not scheduler._open_jobs.acquire(blocking=False)
        pending.pop()()
        assert scheduler._open_jobs.acquire(blocking=False)


def test_the_workflow_mends_its_scheduler_before_any_job(tmp_path):
    start = (
        "import sys, snakemake.cli, qpwm.study.workflow.timers as timers;"
        "timers.wake_only_when_limited = lambda one: sys.exit(f'mended {type(one).__name__}');"
        "snakemake.cli.main()"
    )
    python, _, _, *arguments = command(f"{RESULTS}/data/gridworld/task.zarr")
    done = subprocess.run([python, "-c", start, *arguments], cwd=tmp_path, capture_output=True)
    assert b"mended JobScheduler" in done.stderr and not list(tmp_path.rglob("*.zarr"))
