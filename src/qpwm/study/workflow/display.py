"""The workflow's one display: jobs done, time left, what is running, and how it ended."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

_LISTED = 8  # running jobs, at most
_LOG_LINES = 20  # of a failed job's log
_PRIOR_SECONDS = 30  # the weight of the cost model's pace, against that of the finished jobs
_FAILED = "Mend the error above, and run the same command to go on."
_STOPPED = (
    "Stopped. Finished jobs are kept, and training resumes from its checkpoint: "
    "run the same command to go on."
)


class Job(NamedTuple):
    """A job as the display knows it."""

    name: str
    log: Path
    seconds: float  # expected
    show_output: bool = False  # all that it prints is for the user


class Display:
    """The progress of a run, as the user sees it.

    On a terminal it redraws a few lines. Elsewhere it writes a line as each job starts.
    """

    def __init__(self, console: Console, clock: Callable[[], float] = monotonic) -> None:
        self.console, self._clock = console, clock
        self.stopped, self._finished = False, set[int]()
        self._waiting: dict[int, Job] = {}
        self._running: dict[int, tuple[Job, float]] = {}
        self._at_once, self._began = 1, clock()
        # The seconds that the finished jobs took, and were expected to take.
        self._taken = self._expected = float(_PRIOR_SECONDS)
        self._live: Live | None = None

    def plan(self, jobs: Mapping[int, Job], at_once: int) -> None:
        """Take note of the jobs that are still to finish, by id, and of how many run at once."""
        begun, self._at_once = {*self._running, *self._finished}, at_once
        self._waiting = {i: job for i, job in jobs.items() if i not in begun}
        if self.console.is_interactive and not self._live:
            self._live = Live(
                console=self.console,
                get_renderable=self._screen,
                refresh_per_second=1,
                transient=True,
            )
            self._live.start()

    def start(self, number: int) -> None:
        """Show that the job with this id has started."""
        if job := self._waiting.pop(number, None):
            self._running[number] = job, self._clock()
            if not self._live:
                self.say(f"{self._status()}. Starting {job.name}")

    def finish(self, number: int) -> None:
        """Count a job as done, and show the warnings in its log."""
        if number in self._running:
            job, began = self._running.pop(number)
            self._finished.add(number)
            self._taken += self._clock() - began
            self._expected += job.seconds
            for line in _lines(job.log):
                if job.show_output or line.startswith(("Warning:", "Starting afresh")):
                    self.say(line)

    def fail(self, numbers: Iterable[int], cause: str = "") -> None:
        """Show why a job, or a cluster's group of jobs, failed. `cause` is the scheduler's word."""
        jobs = {i: self._running.pop(i)[0] for i in numbers if i in self._running}
        self._waiting |= jobs  # they may be tried again
        if self.stopped or not jobs:
            return
        logs = {job: _without_progress_bars(_lines(job.log)) for job in jobs.values()}
        erring = [job for job, said in logs.items() if len(jobs) == 1 or "Error" in "".join(said)]
        self.say(f"\n{', '.join(job.name for job in erring or logs)} failed.", "bold red")
        for job in erring:
            self.say("\n".join(logs[job][-_LOG_LINES:]) or "It printed nothing: was it killed?")
            self.say(f"Its log is {job.log}")
        self.say(cause)

    def close(self, ending: Callable[[], Iterable[RenderableType]] | None) -> None:
        """Say how the run ended, and then show its `ending`. With none, the run has failed."""
        if self._live:
            self._live.stop()
        if self.stopped:
            self.say(f"\n{self._count()} jobs are done. {_STOPPED}")
        elif ending is None:
            self.say(f"{self._count()} jobs are done. {_FAILED}")
        else:
            total, spent = len(self._finished), _duration(self._clock() - self._began)
            self.say(
                f"{total} {'job' if total == 1 else 'jobs'} done in {spent}."
                if total
                else "Nothing to be done."
            )
            for part in ending():
                self.console.print(part, soft_wrap=isinstance(part, Text))

    def say(self, text: str, style: str = "") -> None:
        """Print a message as it is, with no markup."""
        self.console.print(Text(text, style), soft_wrap=True)

    def seconds_left(self) -> float:
        """Estimate the time to the end, from the expected costs and the finished jobs' pace.

        A job that is overdue is taken to have a tenth of its time to go.
        """
        pace, now = self._taken / self._expected, self._clock()
        remaining = [pace * job.seconds for job in list(self._waiting.values())]
        for job, began in list(self._running.values()):
            remaining.append(max(pace * job.seconds - (now - began), pace * job.seconds / 10))
        return max([sum(remaining) / self._at_once, *remaining])

    def _total(self) -> int:
        """Count all jobs: finished, running and waiting."""
        return len(self._finished) + len(self._waiting) + len(self._running)

    def _count(self) -> str:
        """Say how many jobs are done, as in "3 of 20"."""
        return f"{len(self._finished)} of {self._total()}"

    def _status(self) -> str:
        """Say how many jobs are done and how much time is left."""
        return f"{self._count()} jobs done, about {_duration(self.seconds_left())} left"

    def _screen(self) -> RenderableType:
        """Draw the status, the progress bar and a line for each running job."""
        running, lines = list(self._running.values()), []
        for job, began in running[:_LISTED]:
            percent = re.findall(r"(\d+%)\|", "".join(_lines(job.log)[-1:]))
            lines.append("  ".join(["", job.name, _duration(self._clock() - began), *percent]))
        if len(running) > _LISTED:
            lines.append(f"  and {len(running) - _LISTED} more")
        bar = ProgressBar(self._total(), len(self._finished), width=50)
        status = "Stopping, once the checkpoints are saved" if self.stopped else self._status()
        return Group(
            Text(status, "bold"), bar, Text(""), *(Text(line, no_wrap=True) for line in lines)
        )


def _lines(log: Path) -> list[str]:
    """Return the lines of a log that are not blank, or none if it cannot be read."""
    try:
        return list(filter(str.strip, log.read_text(errors="replace").splitlines()))
    except OSError:
        return []


def _without_progress_bars(lines: list[str]) -> list[str]:
    """Drop the lines of a log that tqdm drew."""
    return [line for line in lines if "%|" not in line]


def _duration(seconds: float) -> str:
    """Write a time in seconds, minutes or hours, whichever reads best."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
