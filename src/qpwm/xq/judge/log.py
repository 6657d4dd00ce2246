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
    def __init__(self, file: TextIO) -> None:
        self._file, self._digest = file, ""

    def write(self, event: str, **fields: Any) -> None:
        record = {"event": event, **fields}
        self._digest = _digest(self._digest, record)
        try:
            print(json.dumps(record | {"digest": self._digest}), file=self._file, flush=True)
        except OSError as error:
            raise Stopped(f"The log could not be written ({error}).") from None


@contextmanager
def new_log(path: Path, **header: Any) -> Iterator[Log]:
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
    """The header, then the other records. None has changed since it was written."""
    try:
        lines = path.read_bytes().rstrip().splitlines()
    except OSError as error:
        raise QpwmError(f"{path} cannot be read ({error}).") from None
    records = [_parsed(line) for line in lines]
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
    if header.get("format") != FORMAT or not isinstance(header.get("version"), int):
        raise QpwmError(f"{path} is not a log of qpwm xq judge. Check the path.")
    if header["version"] > VERSION:
        raise QpwmError(
            f"{path} has log format {header['version']}, and this qpwm reads up to {VERSION}. "
            "Upgrade qpwm."
        )


def _parsed(line: bytes) -> Record:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _digest(previous: str, record: Record) -> str:
    return sha256((previous + json.dumps(record, sort_keys=True)).encode()).hexdigest()[:16]
