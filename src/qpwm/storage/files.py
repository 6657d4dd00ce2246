"""What all formats share: atomic writes, and a header that says what a file is and what made it."""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from glob import escape
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from qpwm.errors import QpwmError

# Raise a format's version with any change to what it stores, and read the older ones in older.py.
FORMATS = {
    "task": 6,
    "worlds": 5,
    "episodes": 1,
    "histories": 1,
    "origins": 1,
    "codes": 1,
    "posteriors": 4,
    "profiles": 1,
    "training-pairs": 2,
    "heldout-pairs": 1,
    "values": 1,
    "export": 5,
    "checkpoint": 1,
    "head": 1,
    "model": 1,
    "snapshots": 1,
    "run": 1,
    "table": 2,
    "report": 1,
    "stacks": 1,
    "study": 1,
}

Provenance = Mapping[str, Any]  # as JSON: the settings of a stage and of every stage before it


_PACKAGES = (
    *("qpwm", "numpy", "scipy", "torch", "numba", "scikit-learn", "pandas", "zarr"),
    *("gymnasium", "minigrid", "miniworld", "matplotlib"),
)
# The settings that runs in one table need share only with those of the same condition or domain.
SCOPES = {
    **dict.fromkeys(("condition", "selected", "objective_file", "backbone_file"), "name"),
    **dict.fromkeys(("task", "splits", "policy"), "domain"),
}
_opened: set[Path] = set()  # by this process. A job is one process, so they are its inputs


def header(path: Path, kind: str, settings: Provenance) -> dict[str, Any]:
    """Make the header of a file that is about to be written: its format, settings and inputs.

    The inputs are the files that this process has read, named from the new file's folder.
    """
    inputs = (_relative_path(path.parent, file) for file in _opened if file.stem != "checkpoint")
    return {
        "format": kind,
        "version": FORMATS[kind],
        "settings": settings,
        "inputs": sorted(inputs),
        "packages": _versions(),
    }


def _relative_path(folder: Path, path: Path) -> str:
    """Name a path from a folder, or in full if Windows has the two on different drives."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.as_posix()


def forget_inputs() -> None:
    """Forget which files this process has read, so that its next job lists only its inputs."""
    _opened.clear()


@cache
def _versions() -> dict[str, str]:
    """Give the installed version of each package that results may depend on."""
    found = {}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def check_header(path: Path, found: Mapping[str, Any], kind: str) -> Provenance:
    """Refuse a header of another format or a newer version, and give the settings that it holds."""
    if found.get("format") != kind:
        holds = f"holds {found['format']}" if "format" in found else "was not written by qpwm"
        raise QpwmError(f"{path} {holds}, where the format '{kind}' was expected. Check the path.")
    if found["version"] > FORMATS[kind]:
        raise QpwmError(
            f"{path} has {kind} format {found['version']}, and this qpwm reads up to "
            f"{FORMATS[kind]}. Upgrade qpwm."
        )
    return found["settings"]


def check_alike(
    paths: list[Path], settings: list[Provenance], varying: Collection[str] = ()
) -> None:
    """Refuse to put runs in one table if they were made with different settings.

    They may differ in domain, condition, seed, device and the `varying` keys.
    """
    first: dict[tuple[str, str], tuple[object, Path]] = {}
    for path, made_by in zip(paths, settings, strict=True):
        for key in made_by.keys() - {"domain", "name", "seed", "device"}:
            if isinstance(value := made_by[key], Mapping):
                value = {name: setting for name, setting in value.items() if name not in varying}
            scope = made_by.get(SCOPES.get(key, ""), "")
            expected, source = first.setdefault((key, scope), (value, path))
            if value != expected:
                raise QpwmError(
                    f"{source.parent} and {path.parent} were made with different '{key}' settings. "
                    "Delete the older one's folder, and run the workflow again."
                )


@contextmanager
def reading(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Note `path` as an input, and turn its absence or damage into an error with advice.

    `damage` lists further exceptions that a damaged file raises inside the block.
    """
    if not path.exists():
        raise QpwmError(f"{path} does not exist. Check the path, or run the workflow to make it.")
    _opened.add(path.absolute())
    unreadable: tuple[type[Exception], ...] = (OSError, KeyError, ValueError, *damage)
    try:
        yield
    except QpwmError:
        raise
    except unreadable as error:
        raise QpwmError(
            f"{path} cannot be read ({error}). If it is the right path, it is damaged: "
            "delete it and run the workflow again."
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` once it is complete."""
    try:
        with _scratch_folder(path) as folder:
            yield (scratch := folder / path.name)
            if scratch.is_dir():
                if path.is_dir() and any(path.iterdir()) and not (path / "zarr.json").exists():
                    raise QpwmError(
                        f"{path} is a folder with other files in it. Choose a new path."
                    )
                with suppress(FileNotFoundError):
                    path.replace(folder / ".replaced")
            else:
                with scratch.open("r+b") as file:  # Windows syncs only what may be written
                    os.fsync(file.fileno())
            scratch.replace(path)
    except OSError as error:
        raise QpwmError(
            f"{path} could not be written ({error}). Check its folder's space and permissions."
        ) from error


@contextmanager
def _scratch_folder(path: Path) -> Iterator[Path]:
    """Make a folder beside `path`, and clear away those that killed writers of it have left.

    It is locked while in use: a job that outlived a killed run may be writing the same file.
    """
    for other in path.parent.glob(f".partial-????????-{escape(path.name)}"):
        with suppress(OSError), _locked(other):
            shutil.rmtree(other)
    folder = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(OSError):  # a disk without locks keeps its abandoned folders
            stack.enter_context(_locked(folder))
        folder.mkdir()
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a scratch folder's lock, or raise `OSError` at once.

    The lock's file lies beside the folder, since Windows cannot remove one that holds an open file.
    """
    file = folder.with_name(folder.name.replace(".partial", ".lock", 1))
    try:
        with FileLock(file, timeout=0, fallback_to_soft=False):
            yield
    finally:
        if not folder.exists():
            with suppress(OSError):
                file.unlink()


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically."""
    with writing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_header(path: Path, kind: str, settings: Provenance) -> None:
    """Write a JSON file that is a header and nothing else."""
    write_text(path, json.dumps(header(path, kind, settings), indent=2) + "\n")


def read_header(path: Path, kind: str) -> Provenance:
    """Read the settings from a file that `write_header` wrote."""
    with reading(path):
        return check_header(path, json.loads(path.read_text(encoding="utf-8")), kind)
