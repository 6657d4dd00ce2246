"""`snakemake --logger qpwm`: passes Snakemake's events to our display. `qpwm run` turns it on."""

import logging
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rich.console import Console, RenderableType
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from qpwm.study.workflow.display import Display, Job

# What Snakemake adds to a job's failure, which the display has already shown.
_REPEATS = "CalledProcessError", "Exiting because a job", "At least one job did not"


class LogHandler(LogHandlerBase):
    """Receives Snakemake's log, and shows it as our display in place of Snakemake's text."""

    writes_to_file = has_formatter = needs_rulegraph = False
    has_filter = True  # `--quiet rules` would hide the jobs from it

    def __post_init__(self) -> None:
        """Set up the display and catch Ctrl-C. Snakemake calls this in place of `__init__`."""
        self.display, self._total = Display(Console(stderr=True, highlight=False)), 0
        # The Snakefile sets these two.
        self.jobs: Callable[[], tuple[dict[int, Job], int]] = lambda: ({}, 1)
        self.ending: Callable[[], Iterable[RenderableType]] = tuple
        # Until jobs are known to run, this may be a listing or an error, and is kept to be shown.
        self._held: list[str] | None = []
        self._closed = self.unfinished = False
        if self.writes_to_stream:
            signal.signal(signal.SIGINT, self._interrupted)

    @property
    def writes_to_stream(self) -> bool:
        """Whether the display is on. In a dry run, or with --verbose, Snakemake writes its log."""
        return not (self.common_settings.dryrun or self.common_settings.verbose)

    def begin(self) -> None:
        """Start the display. The Snakefile calls this once it is sure that jobs will run."""
        self._held, self.unfinished = None, True  # until the Snakefile says otherwise
        self.display.plan(*self.jobs())

    def emit(self, record: Any) -> None:
        """Pass one record of Snakemake's log on to the display."""
        if not self.writes_to_stream:
            return
        event, display = getattr(record, "event", None), self.display
        if event == LogEvent.JOB_INFO:
            display.start(record.jobid)
        elif event == LogEvent.JOB_FINISHED:
            display.finish(record.job_id)
        elif event == LogEvent.JOB_ERROR:
            display.fail([record.jobid], _cause(record.rule_msg, record.log[1:]))
        elif event == LogEvent.GROUP_ERROR:
            display.fail(
                [job["jobid"] for job in record.job_error_info], _cause("", record.aux_logs)
            )
        elif event == LogEvent.PROGRESS:
            if self._total not in (0, record.total):  # a sweep's result has spared some jobs
                with suppress(RuntimeError):  # the scheduler is changing them again
                    display.plan(*self.jobs())
            self._total = record.total
        elif record.getMessage().startswith("Nothing to be done"):
            self._held = None
        elif record.getMessage().startswith("Terminating processes"):
            display.stopped = True
        elif record.levelno >= logging.WARNING:
            repeated = any(phrase in record.getMessage() for phrase in _REPEATS)
            if not display.stopped and not repeated:
                display.say(record.getMessage())
        elif self._held is not None and event is None:
            self._held.append(record.getMessage())

    def close(self) -> None:
        """End the display or, if no job ever ran, show the messages that were held back."""
        if self.writes_to_stream and not self._closed:
            if self._held is None:
                self.display.close(None if self.unfinished else self.ending)
            for message in self._held or []:
                self.display.say(message)
        self._closed = True
        super().close()

    def _interrupted(self, *_: object) -> None:
        """Note a Ctrl-C at once: the jobs get it too, and may fail before Snakemake says why."""
        self.display.stopped = True
        raise KeyboardInterrupt


def _cause(message: str | None, logs: list[str]) -> str:
    """Join the scheduler's message about a failure with the paths of its logs."""
    return "\n".join([message or "", *(f"The scheduler's log is {log}" for log in logs)]).strip()
