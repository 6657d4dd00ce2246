"""Keep Snakemake's scheduler from waking itself more often with every job that finishes.

Snakemake 9.27 limits how many jobs start in a second. So that none waits too long, every round of
scheduling sets a timer for another round. A finished job starts a round too, and so adds one more
endless chain of timers.
"""

from threading import Lock, Timer
from typing import Any


def wake_only_when_limited(scheduler: Any) -> None:
    """Let the scheduler have one timer, and only while its limit on starts may hold a job back."""
    limiter, waiting = scheduler.job_rate_limiter, Lock()

    def wake() -> None:
        """Start another round of scheduling."""
        waiting.release()
        scheduler._open_jobs.release()

    def wake_later(seconds: float) -> None:
        """Set the timer, if none is set and the limit on starts has been reached."""
        # These are the starts that the round counted. Some may have expired while it submitted.
        if len(limiter._jobs) >= limiter.max_jobs and waiting.acquire(blocking=False):
            timer = Timer(seconds, wake)
            timer.daemon = True
            timer.start()

    if limiter:
        scheduler._schedule_reevalutation = wake_later
