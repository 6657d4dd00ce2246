"""A stack's training state, kept in its first seed's folder until it has been evaluated."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from torch import Tensor

from qpwm.study.storage.tensors import load_tensors, save_tensors

_FILE = "checkpoint.safetensors"


def discard_checkpoint(folder: Path) -> None:
    """Delete a run's checkpoint, if it has one.

    Evaluation does this, since training may be run again until the workflow has it as done.
    """
    (folder / _FILE).unlink(missing_ok=True)


class Checkpoint:
    """A training state that is only ever resumed with the settings and data that made it."""

    def __init__(self, folder: Path, *depends_on: Any) -> None:
        self.path = folder / _FILE
        self._identity = {"fingerprint": _fingerprint(depends_on).hex()}

    def load(self) -> dict[str, Tensor] | None:
        """Return the saved state, or None if there is none from these settings and data."""
        if not self.path.exists():
            return None
        state, identity = load_tensors(self.path, "checkpoint")
        return state if identity == self._identity else None

    def save(self, state: Mapping[str, Tensor]) -> None:
        """Save a training state, with the fingerprint of what it depends on."""
        save_tensors(self.path, "checkpoint", state, self._identity)


def _fingerprint(value: Any) -> bytes:
    """Hash a value, looking inside dataclasses, tuples and arrays."""
    if is_dataclass(value):
        value = tuple(vars(value).values())
    if isinstance(value, tuple):
        content = b"".join(map(_fingerprint, value))
    elif isinstance(value, np.ndarray):
        content = crc32(np.ascontiguousarray(value).data).to_bytes(4)  # quick on gigabytes
    else:
        content = repr(value).encode()
    return blake2b(content, digest_size=16).digest()
