"""Score a logged case again, offline."""

from os import PathLike
from pathlib import Path

from qpwm.errors import QpwmError
from qpwm.xq.judge.audit import Audit
from qpwm.xq.judge.log import Record, read_log
from qpwm.xq.memo.static import MemoReport


def replay_log(log: str | PathLike[str]) -> MemoReport:
    """Run a log's calls again, with its recorded forecasts. Each must give its recorded result."""
    header, *records = read_log(Path(log))
    try:
        report = _rerun(log, header["memo"], records)
    except (LookupError, TypeError):
        raise QpwmError(f"{log} was altered: a record or one of its fields is missing.") from None
    if not report:
        reasons = [record.get("reason") for record in records if record["event"] == "stopped"]
        why = reasons[0] if reasons else "The run was interrupted, or the file was cut."
        raise QpwmError(f"{log} is unfinished, and has no score. {why}")
    return report


def _rerun(log: object, memo: str, records: list[Record]) -> MemoReport | None:
    """Repeat a log's calls in a new audit, and return its report, or None if it is unfinished."""
    answers: list[str] = []
    audit = Audit(memo, lambda scenario, change: answers.pop())
    for number, record in enumerate(records, 2):
        if record["event"] == "reply" and record["role"] == "forecaster":
            answers[:] = [record["text"]]  # the last one before a call is the one that was used
        elif record["event"] == "call":
            result, recorded = audit.call(record["name"], record["arguments"]), record["result"]
            # The wording of a rejection may improve without a new version of the format.
            if result != recorded and not ("error" in result and "error" in recorded):
                raise QpwmError(
                    f"{log} does not replay: line {number} records {recorded}, "
                    f"but the call gives {result}."
                )
    return audit.report
