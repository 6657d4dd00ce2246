"""What a results folder keeps between runs of the workflow: its lock, seeds and settings."""

import fcntl
import json
import sys
from pathlib import Path
from typing import IO

from qpwm.errors import QpwmError
from qpwm.storage.files import (
    Provenance,
    check_header,
    read_header,
    reading,
    write_header,
    write_text,
)
from qpwm.study.config.settings import Settings

STACKS, STUDY = "stacks.json", "study.json"


def lock(results: Path) -> IO[str]:
    """Lock a results folder against other runs, for as long as the returned file is open.

    Unlike Snakemake's lock, this one ends with a killed process.
    """
    results.mkdir(parents=True, exist_ok=True)
    file = (results / ".lock").open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise QpwmError(
            f"Another run is working in {results}. Wait for it, or name another `results` folder."
        ) from None
    except OSError as error:
        print(f"{results} cannot be locked ({error}). Start no second run in it.", file=sys.stderr)
    return file


def load_stacks(results: Path, size: int) -> list[list[int]]:
    """Load how earlier runs grouped their seeds, or nothing if `compute.stack` was not `size`."""
    found = read_header(path, "stacks") if (path := results / STACKS).exists() else {}
    return found["stacks"] if found.get("size") == size else []


def save_stacks(results: Path, size: int, stacks: list[list[int]]) -> None:
    """Save which seeds are trained together, so that later runs keep those groups."""
    write_header(results / STACKS, "stacks", {"size": size, "stacks": stacks})


def load_study(results: Path) -> Provenance:
    """Load the `settings` and `packages` of the workflow's latest start, and all its `starts`."""
    with reading(path := results / STUDY):
        record = json.loads(path.read_text(encoding="utf-8"))
        return {**check_header(path, record, "study"), "packages": record["packages"]}


def save_study(results: Path, settings: Settings, start: dict[str, str]) -> None:
    """Record a start of the workflow: its settings replace the last, and it joins `starts`."""
    earlier = load_study(results)["starts"] if (results / STUDY).exists() else []
    record = {"settings": settings.recorded(), "starts": [*earlier, start]}
    write_header(results / STUDY, "study", record)


def copy_record(results: Path, copy: Path, copied: dict[str, str]) -> None:
    """Copy the study's record. `copied` describes the code and machine that made the copy."""
    record = json.loads((results / STUDY).read_text(encoding="utf-8"))
    record["settings"]["copied"] = copied
    write_text(copy / STUDY, json.dumps(record, indent=2) + "\n")
