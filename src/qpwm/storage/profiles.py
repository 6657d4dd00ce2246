"""Response profiles in Zarr, written chunk by chunk as they are built."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from qpwm.storage.arrays import new_array, new_group, open_group, whole
from qpwm.storage.files import Provenance
from qpwm.tasks.responses.profiles import CHUNK, Profiles
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import Task


@contextmanager
def profile_writer(
    path: Path, n_histories: int, task: Task, section: ResponseSettings, settings: Provenance
) -> Iterator[Callable[[slice, np.ndarray], None]]:
    """Start a store of response profiles, and yield `write(rows, responses)` to fill it.

    Threads may write different chunks at once.
    """
    with new_group(path, "profiles", settings) as group:
        group.attrs["smoothing"] = section.smoothing
        new_array(group, "weights", data=task.tests.weights)
        row, dtype = task.profile_layout(section)
        responses = new_array(
            group, "responses", shape=(n_histories, *row), chunks=(CHUNK, *row), dtype=dtype
        )
        yield responses.__setitem__


def load_profiles(path: str | PathLike[str]) -> Profiles:
    """Open a `profiles.zarr`. Its `.distances(rows)` is the test metric between those histories."""
    with open_group(Path(path), "profiles") as group:
        return Profiles(
            whole(group["responses"]), whole(group["weights"]), group.attrs["smoothing"]
        )
