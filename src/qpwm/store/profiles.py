"""Response profiles in Zarr, written chunk by chunk as they are built."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from qpwm.responses.profiles import CHUNK, Profiles
from qpwm.simulation.task import TestFamily
from qpwm.store.arrays import new_array, new_group, open_group, whole
from qpwm.store.files import Provenance


@contextmanager
def profile_writer(
    path: Path, n_histories: int, tests: TestFamily, smoothing: float, settings: Provenance
) -> Iterator[Callable[[slice, np.ndarray], None]]:
    """Yields `write(rows, frequencies)`. Threads may write different chunks at once."""
    with new_group(path, "profiles", settings) as group:
        group.attrs["smoothing"] = smoothing
        new_array(group, "weights", data=tests.weights)
        row = len(tests.weights), tests.n_outcomes + 1
        frequencies = new_array(
            group, "frequencies", shape=(n_histories, *row), chunks=(CHUNK, *row), dtype="float32"
        )
        yield frequencies.__setitem__


def load_profiles(path: str | PathLike[str]) -> Profiles:
    """Open a `profiles.zarr`. Its `.distances(rows)` is the test metric between those histories."""
    with open_group(Path(path), "profiles") as group:
        return Profiles(
            whole(group["frequencies"]), whole(group["weights"]), group.attrs["smoothing"]
        )
