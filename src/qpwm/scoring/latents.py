"""Turn a user's latents, in memory or in a file, into one row for each history."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qpwm.collecting.histories import Histories
from qpwm.errors import QpwmError
from qpwm.metrics.arrays import latent_array, state_parts
from qpwm.metrics.labels import labels
from qpwm.scoring.column_roles import latent_columns, order_columns, row_order
from qpwm.scoring.columns import listed
from qpwm.scoring.latent_files import joined_state, read_columns


class Latents(NamedTuple):
    """The latents that a file held, and an account of how it was read."""

    values: np.ndarray  # [H, Z]
    account: str  # which columns were used, and for what


def latent_rows(latents: Any, histories: Histories) -> np.ndarray:
    """Read an array, a tensor, a table or a recurrent state as [H, Z]."""
    given, n = state_parts(latents), len(histories)
    parts = [latent_array(part) for part in given]
    values = joined_state("latents", parts, n, longest(histories))
    for part, array in zip(given, parts, strict=True):
        index = labels(part, max(array.ndim - 2, 0))
        if index is not None and list(index) != list(range(n)):
            raise QpwmError(
                "The index of latents does not count from 0. Put the rows in the histories' "
                "order, and pass latents.to_numpy()."
            )
    return values


def longest(histories: Histories) -> int:
    """Count the steps of the longest history."""
    _, seen, _ = histories.steps(np.arange(len(histories)))
    return seen.shape[1]


def load_latents(
    path: Path,
    n_histories: int,
    columns: str | None = None,
    order: str | None = None,
    steps: int | None = None,
) -> Latents:
    """Read the latents in a .npy, .npz, Parquet or CSV file, in the order of the histories.

    `columns` names the latent's columns, and `order` the one that holds each row's history. Either
    may be left out where the file allows one reading alone. `steps` is the longest history's
    length, by which an array of layers is told from one of steps.
    """
    table = read_columns(path, n_histories, steps)
    latent = latent_columns(path, table, columns, order)
    keys = order_columns(path, table, latent, columns, order)
    values = np.column_stack([column.values for column in latent])
    if keys:
        values = values[row_order(path, keys)]
    if (missing := ~np.isfinite(values)).any():
        row, place = np.argwhere(missing)[0]
        raise QpwmError(
            f"{path} has a missing, NaN or infinite value for history {row}, in column "
            f"{latent[place].name!r}; {missing.any(1).sum():,} histories have one. "
            "Encode those again."
        )
    account = f"Latent columns: {listed(latent)}. Row order: {listed(keys) or 'as in the file'}."
    used = {*latent, *keys}
    if left_out := listed(column for column in table if column not in used):
        account += f" Left out: {left_out}."
    return Latents(values, account)
