"""A case's log: JSON Lines, each written at once and chained by a hash to those before it.

A line's `digest` is the first 16 hex digits of the SHA-256 of the previous digest and the rest of
the line, as JSON with sorted keys. Its `event` says what else it has:

- header: `format` (xq-judge-log), `version`, `case`, `started`, `memo`, and each role's model, host
  and prompt
- reply: `role` (judge or forecaster), `stop`, `text`, and the names of its `calls`
- question: the `scenario` and `change` put to the forecaster
- call: `name`, `arguments` and `result`. An accepted `finish` is the last line, with the scores
- stopped: `reason`
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, TextIO

from qpwm.errors import QpwmError
from qpwm.xq.judge.audit import Stopped

FORMAT = "xq-judge-log"
VERSION = 1  # raise it with any change to the records, or to the result of a tool

Record = dict[str, Any]


class Log:
    """Writes a case's records to an open file, each chained by its digest to those before."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._digest = file, ""

    def write(self, event: str, **fields: Any) -> None:
        """Append one record and flush it, so that an interrupted case keeps all that it had."""
        record = {"event": event, **fields}
        self._digest = _digest(self._digest, record)
        try:
            print(json.dumps(record | {"digest": self._digest}), file=self._file, flush=True)
        except OSError as error:
            raise Stopped(f"The log could not be written ({error}).") from None


@contextmanager
def new_log(path: Path, **header: Any) -> Iterator[Log]:
    """Open a new log and write its header. An existing file is never overwritten."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            log = Log(file)
            log.write("header", format=FORMAT, version=VERSION, **header)
            yield log
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():
            raise QpwmError(f"{path} exists. Replay it, move it, or log elsewhere.") from None
        raise QpwmError(f"{path} could not be written ({error}).") from None


def read_log(path: Path) -> list[Record]:
    """Read a log's records, the header first, and refuse it if any was altered or cut."""
    try:
        lines = path.read_bytes().rstrip().splitlines()
    except OSError as error:
        raise QpwmError(f"{path} cannot be read ({error}).") from None
    records = [_parse_record(line) for line in lines]
    _check_header(path, records[0] if records else {})
    digest = ""
    for number, record in enumerate(records, 1):
        if not record and number == len(records):
            raise QpwmError(f"{path} is unfinished: line {number} is cut short. It has no score.")
        recorded = record.pop("digest", None)
        if recorded != (digest := _digest(digest, record)):
            raise QpwmError(f"{path} was altered at line {number}, or lost the line before it.")
    return records


def _check_header(path: Path, header: Record) -> None:
    """Refuse a file that is not a judge's log, or whose format is newer than ours."""
    if header.get("format") != FORMAT or not isinstance(header.get("version"), int):
        raise QpwmError(f"{path} is not a log of qpwm xq judge. Check the path.")
    if header["version"] > VERSION:
        raise QpwmError(
            f"{path} has log format {header['version']}, and this qpwm reads up to {VERSION}. "
            "Upgrade qpwm."
        )


def _parse_record(line: bytes) -> Record:
    """Parse one line of a log. A line that is not a JSON object gives an empty record."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _digest(previous: str, record: Record) -> str:
    """Hash a record together with the digest of the one before it."""
    return sha256((previous + json.dumps(record, sort_keys=True)).encode()).hexdigest()[:16]
