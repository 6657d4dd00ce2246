"""Store dataclasses as Zarr groups: an array for each array field, and the rest as attributes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from qpwm.storage.files import Provenance, check_header, header, reading, writing
from qpwm.storage.older import RETIRED_TYPES, predates, unnamed_type
from qpwm.tasks.continuous.beliefs import ParameterPosteriors
from qpwm.tasks.continuous.task import ContinuousSplit, ContinuousTask
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, FrameCodes, Origins, PackedHistories
from qpwm.tasks.finite.task import CustomTabularSplit, CustomTabularTask, TabularSplit, TabularTask
from qpwm.tasks.finite.tests import CodedWalks, PlannedWalks
from qpwm.tasks.responses.pairs import HeldoutPairs, TrainingPairs
from qpwm.tasks.sampled.beliefs import PathPosteriors
from qpwm.tasks.sampled.projections import Projections
from qpwm.tasks.sampled.task import SampledSplit, SampledTask, SampledTests
from qpwm.tasks.sampled.tests import Contests
from qpwm.tasks.task import Split, Splits, Task
from qpwm.tasks.values import ActionValues

_T = TypeVar("_T")
_FORMATS: dict[type, str] = {
    Task: "task",
    Splits: "worlds",
    Episodes: "episodes",
    PackedHistories: "histories",
    Origins: "origins",
    FrameCodes: "codes",
    Categoricals: "posteriors",
    ActionValues: "values",
    TrainingPairs: "training-pairs",
    HeldoutPairs: "heldout-pairs",
}
# A value that may be of several types is stored with its type's name, which is part of the format.
_TYPES: dict[Any, dict[str, type]] = {
    Task: {
        "tabular": TabularTask,
        "custom-tabular": CustomTabularTask,
        "continuous": ContinuousTask,
        "sampled": SampledTask,
    },
    Split: {
        "tabular": TabularSplit,
        "custom-tabular": CustomTabularSplit,
        "continuous": ContinuousSplit,
        "sampled": SampledSplit,
    },
    CodedWalks: {"tabular": CodedWalks, "planned": PlannedWalks},
    SampledTests: {"contests": Contests, "projections": Projections},
    Categoricals: {
        "tabular": Categoricals,
        "continuous": ParameterPosteriors,
        "sampled": PathPosteriors,
    },
}
_NAMES = {cls: name for types in _TYPES.values() for name, cls in types.items()}


def save(path: Path, value: Any, settings: Provenance) -> None:
    """Write a dataclass as a Zarr store, with a header that records the settings that made it."""
    kind = next(name for cls, name in _FORMATS.items() if isinstance(value, cls))
    with new_group(path, kind, settings) as group:
        _write(group, value)


def load(path: Path, cls: type[_T]) -> _T:
    """Read a store that `save` wrote. `cls` is the type to expect, or its base, such as `Task`."""
    with open_group(path, _FORMATS[cls]) as group:
        return _read(group, cls)


def provenance(*paths: Path) -> dict[str, Any]:
    """Read the settings that made these stores, merged into one mapping."""
    merged: dict[str, Any] = {}
    for path in paths:
        with reading(path):
            attributes: Any = zarr.open_group(path, mode="r").attrs
            merged |= check_header(path, attributes["qpwm"], attributes["qpwm"]["format"])
    return merged


@contextmanager
def new_group(path: Path, kind: str, settings: Provenance) -> Iterator[zarr.Group]:
    """Yield an empty Zarr group with its header, which appears at `path` once it is complete."""
    with writing(path) as scratch:
        yield zarr.create_group(scratch, attributes={"qpwm": header(path, kind, settings)})


@contextmanager
def open_group(path: Path, kind: str) -> Iterator[Any]:
    """Yield a stored Zarr group for reading, after checking that it has the format `kind`."""
    with reading(path, RuntimeError):
        group: Any = zarr.open_group(path, mode="r")
        check_header(path, group.attrs.get("qpwm", {}), kind)
        yield group


def new_array(group: zarr.Group, name: str, **layout: Any) -> zarr.Array:
    """Add a compressed array to a group, in such a way that damage to it will be noticed.

    Every chunk is written, even an empty one, and has a checksum.
    """
    return group.create_array(
        name, compressors=ZstdCodec(checksum=True), config={"write_empty_chunks": True}, **layout
    )


def whole(array: zarr.Array) -> np.ndarray:
    """Read all of a stored array, and raise `OSError` if any chunk is missing."""
    if array.nchunks_initialized != array.nchunks:  # Zarr would read zeros in their place
        raise OSError(f"chunks of '{array.path}' are missing")
    return np.asarray(array[...])


def _write(group: zarr.Group, value: Any) -> None:
    """Write a dataclass or a dict into a group, with a subgroup for each one nested in it."""
    if isinstance(value, dict):
        parts = value
    else:
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            new_array(group, name, data=part)
        elif is_dataclass(part) or isinstance(part, dict):
            _write(group.create_group(name), part)
        else:
            group.attrs[name] = int(part) if isinstance(part, np.integer) else part
    if isinstance(value, dict):
        group.attrs["keys"] = list(value)
    elif type(value) in _NAMES:
        group.attrs["type"] = _NAMES[type(value)]


def _read(node: Any, cls: Any) -> Any:
    """Build a value of type `cls` from the Zarr array or group that `_write` made of it."""
    if cls is np.ndarray:
        return whole(node)
    if get_origin(cls) is dict:
        return {key: _read(node[key], get_args(cls)[1]) for key in node.attrs["keys"]}
    if cls in _TYPES:
        types = _TYPES[cls] | RETIRED_TYPES.get(cls, {})
        cls = types[node.attrs.get("type") or unnamed_type(node)]
    parts = {}
    for field in fields(cls):
        if field.name in node.attrs:
            parts[field.name] = node.attrs[field.name]
        elif not predates(node, field):
            parts[field.name] = _read(node[field.name], field.type)
    return cls(**parts)
