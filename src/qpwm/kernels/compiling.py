"""Compile functions with Numba, each for one signature, and keep the result on disk."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from pickle import UnpicklingError
from typing import Annotated, Any, get_type_hints

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.runtime import rtsys

from qpwm.caches import cache_folder

# Rows may lie anywhere, but a row's entries must be adjacent. `Strided` need not even have that.
Matrix = Annotated[np.ndarray, numba.float32[:, :]]
Strided = Matrix
Vector = Annotated[np.ndarray, numba.float32[:]]
Doubles = Annotated[np.ndarray, numba.float64[:, :]]
Indices = Annotated[np.ndarray, numba.int64[:]]
Table = Annotated[np.ndarray, numba.int64[:, :]]
Whole = Annotated[int, numba.int64]
Real = Annotated[float, numba.float32]
Flag = Annotated[bool, numba.boolean]

FEATURES = (numba.config.CPU_FEATURES or get_host_cpu_features()).split(",")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function now, for the types that its arguments are annotated with."""
    hints = get_type_hints(function, include_extras=True)
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if folder := _cache_for(Path(function.__code__.co_filename).parent):
        usual_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = folder  # which a cache reads only as it is made
        compiled._cache = _ForgivingCache(function)
        numba.config.CACHE_DIR = usual_folder
    hints.pop("return", None)
    compiled.compile(tuple(hint.__metadata__[0] for hint in hints.values()))
    compiled.disable_compile()
    return compiled


class _ForgivingCache(FunctionCache):
    """Numba's cache, except that a damaged file or a full disk costs only the time to compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a compiled function from disk, or return None if its file is unreadable."""
        # Numba's method would first get its whole compiler ready: 0.3 s and 60 MB a job.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except (EOFError, OSError, UnpicklingError):
            with suppress(OSError):
                self.flush()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write a compiled function to disk, and carry on if that fails."""
        with suppress(EOFError, OSError, UnpicklingError):
            super().save_overload(signature, compiled)


@cache
def _cache_for(sources: Path) -> str | None:
    """Choose the cache for the kernels in a folder, by their source and by this CPU.

    Numba would miss an edit to a callee, and unlike nodes of a cluster could swap files.
    """
    digest = blake2b(str([numba.__version__, get_host_cpu_name(), FEATURES]).encode())
    for path in [Path(__file__), *sorted(sources.glob("*.py"))]:
        digest.update(path.read_bytes())
    folder = cache_folder() / "kernels" / digest.hexdigest()[:16]
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else None
