"""Read the header of any output of the workflow, without loading what the output holds.

A store or a run records the settings of every stage before it. An audit, a selection or a table
reads too many files for that, so it records one digest of their settings.
"""

import json
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from os.path import normpath
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from safetensors import SafetensorError, safe_open

from qpwm.storage.files import Provenance, header

DIGEST = "made_from"  # its key among a header's settings
_HEADER_BESIDE = ".csv", ".md", ".tex", ".html", ".png", ".pdf", ".gif"


def header_of(path: Path) -> Provenance | None:
    """Return an output's header, or None if it has none.

    A damaged file has none here. The job that loads it says what is wrong.
    """
    if path.suffix == ".zarr":
        path = path / "zarr.json"
    elif path.suffix in _HEADER_BESIDE:
        path = path.with_suffix(".json")
    try:
        status = path.stat()
        found = _read(path.absolute(), status.st_ctime_ns, status.st_ino)
    except (OSError, KeyError, TypeError, ValueError, BadZipFile, EOFError, SafetensorError):
        return None
    return found if isinstance(found, dict) and "settings" in found else None


def with_digest(path: Path, settings: Provenance) -> Provenance:
    """Add the digest of this job's inputs to the settings of a file that it is about to write."""
    return {**settings, DIGEST: digest(path, header(path, "report", {})["inputs"])}


def digest(path: Path, inputs: Iterable[str]) -> str | None:
    """Hash the settings that a file's inputs have now. They are named as its header names them.

    There is no digest if one of them is missing or has no header.
    """
    headers = [header_of(Path(normpath(path.parent / name))) for name in inputs]
    settings = [found["settings"] for found in headers if found]
    if not settings or len(settings) < len(headers):
        return None
    return sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


@lru_cache(4096)  # many tables read the same runs
def _read(file: Path, *file_version: int) -> Any:
    """Read the header of a file in any format. `file_version` only keeps the cache current."""
    if file.suffix == ".parquet":
        from pyarrow.parquet import read_schema  # a new results folder needs no pyarrow

        return json.loads(read_schema(file).metadata[b"qpwm"])
    if file.suffix == ".safetensors":
        with safe_open(file, "numpy") as tensors:
            return json.loads(tensors.metadata()["qpwm"])
    if file.suffix == ".npz":
        with np.load(file) as arrays:
            return json.loads(arrays["qpwm"].item())
    found = json.loads(file.read_bytes())
    return found["attributes"]["qpwm"] if file.name == "zarr.json" else found
