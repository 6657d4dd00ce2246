"""Dataclasses of arrays as Zarr groups: an array per array field, the rest as attributes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from qpwm.analysis.oracle import ActionValues
from qpwm.beliefs.live import ParticlePosteriors
from qpwm.beliefs.parameters import ParameterPosteriors
from qpwm.responses.pairs import HeldoutPairs, TrainingPairs
from qpwm.simulation.episodes import Episodes, FrameCodes, Histories, Origins
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task, Worlds
from qpwm.store.files import Provenance, check_header, header, reading, writing

_T = TypeVar("_T")
_KINDS: dict[type, str] = {
    Task: "task",
    Worlds: "worlds",
    Episodes: "episodes",
    Histories: "histories",
    Origins: "origins",
    FrameCodes: "codes",
    Categoricals: "posteriors",
    ParameterPosteriors: "posteriors",
    ParticlePosteriors: "posteriors",
    ActionValues: "values",
    TrainingPairs: "training-pairs",
    HeldoutPairs: "heldout-pairs",
}


def save(path: Path, value: Any, settings: Provenance) -> None:
    with new_group(path, _KINDS[type(value)], settings) as group:
        _write(group, value)


def load(path: Path, cls: type[_T]) -> _T:
    with open_group(path, _KINDS[cls]) as group:
        return _read(group, cls)


def provenance(*paths: Path) -> dict[str, Any]:
    """The settings that made these stores, merged."""
    merged: dict[str, Any] = {}
    for path in paths:
        with reading(path):
            attributes: Any = zarr.open_group(path, mode="r").attrs
            merged |= check_header(path, attributes["qpwm"], attributes["qpwm"]["format"])
    return merged


@contextmanager
def new_group(path: Path, kind: str, settings: Provenance) -> Iterator[zarr.Group]:
    with writing(path) as scratch:
        yield zarr.create_group(scratch, attributes={"qpwm": header(path, kind, settings)})


@contextmanager
def open_group(path: Path, kind: str) -> Iterator[Any]:
    with reading(path, RuntimeError):
        group: Any = zarr.open_group(path, mode="r")
        check_header(path, group.attrs.get("qpwm", {}), kind)
        yield group


def new_array(group: zarr.Group, name: str, **layout: Any) -> zarr.Array:
    """Every chunk is written and has a checksum, so a lost or altered one can be told."""
    return group.create_array(
        name, compressors=ZstdCodec(checksum=True), config={"write_empty_chunks": True}, **layout
    )


def whole(array: zarr.Array) -> np.ndarray:
    if array.nchunks_initialized != array.nchunks:  # Zarr would read zeros in their place
        raise OSError(f"chunks of '{array.path}' are missing")
    return np.asarray(array[...])


def _write(group: zarr.Group, value: Any) -> None:
    for name, part in (value if isinstance(value, dict) else vars(value)).items():
        if isinstance(part, np.ndarray):
            new_array(group, name, data=part)
        elif is_dataclass(part) or isinstance(part, dict):
            _write(group.create_group(name), part)
        else:
            group.attrs[name] = int(part) if isinstance(part, np.integer) else part
    if isinstance(value, dict):
        group.attrs["keys"] = list(value)


def _read(node: Any, cls: Any) -> Any:
    if cls is np.ndarray:
        return whole(node)
    if get_origin(cls) is dict:
        return {key: _read(node[key], get_args(cls)[1]) for key in node.attrs["keys"]}
    # The first of a union's members, or of a class's subclasses and itself, whose fields are here.
    *others, cls = get_args(cls) or (*cls.__subclasses__(), cls)
    found = (c for c in others if all(f.name in node.attrs or f.name in node for f in fields(c)))
    cls = next(found, cls)
    return cls(
        *(
            node.attrs[f.name] if f.name in node.attrs else _read(node[f.name], f.type)
            for f in fields(cls)
        )
    )
