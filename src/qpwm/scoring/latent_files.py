"""Read a .npy, .npz, Parquet or CSV file as columns, each with one value for each history."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from qpwm.errors import QpwmError
from qpwm.metrics.arrays import flat_layers
from qpwm.scoring.columns import Column
from qpwm.scoring.delimited import read_delimited


def read_columns(path: Path, n_histories: int, steps: int | None) -> list[Column]:
    """Read a file of latents as columns, by the reader that its suffix calls for.

    `steps` is the longest history's length, by which an array of layers is told from one of steps.
    """
    readers: dict[str, Callable[[Path, int], list[Column]]]
    readers = dict.fromkeys((".npy", ".npz"), partial(_read_numpy, steps=steps))
    readers |= dict.fromkeys((".parquet", ".pq"), _read_parquet)
    readers |= dict.fromkeys((".csv", ".tsv", ".txt"), _read_text)
    if (suffix := path.suffix.lower()) not in readers:
        raise QpwmError(f"{path} must be a .npy, .npz, .parquet or .csv file.")
    try:
        if not (table := readers[suffix](path, n_histories)):
            raise QpwmError(f"{path} is empty. Save the latents in it.")
    except QpwmError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile, ZlibError) as error:
        raise QpwmError(f"{path} cannot be read as a {suffix} file of numbers: {error}") from None
    return table


def _read_text(path: Path, n_histories: int) -> list[Column]:
    """Read a CSV or other delimited file, and check that it has a row for each history."""
    table = read_delimited(path, n_histories)
    _check_shape(path, (len(table[0].values), len(table)), n_histories)
    return table


def _read_numpy(path: Path, n_histories: int, steps: int | None) -> list[Column]:
    """Read a .npy file's array, or all the arrays of an .npz file, as columns.

    An unusable array of an .npz becomes a column with a fault, since it may not be needed.
    """
    with path.open("rb") as file:
        if isinstance(loaded := np.load(file), np.ndarray):
            return [
                Column(str(i), values, array="")
                for i, values in enumerate(_dimensions(path, loaded, n_histories, steps), 1)
            ]
        table = []
        for name in loaded:
            source = f"The array {name!r} of {path}"
            try:
                table += _columns_of_array(
                    name, _dimensions(source, np.asarray(loaded[name]), n_histories, steps)
                )
            except ValueError as error:  # numpy raises one for an array of objects
                fault = error if isinstance(error, QpwmError) else f"{source} is unusable: {error}"
                table.append(Column(name, np.full(n_histories, np.nan), str(fault), name))
        return table


def _read_parquet(path: Path, n_histories: int) -> list[Column]:
    """Read a Parquet file's columns, and its index unless that only counts from 0.

    A column of lists becomes one column for each place in them.
    """
    import pandas as pd

    frame, table = pd.read_parquet(path), []
    _check_shape(path, frame.shape, n_histories)
    if not frame.index.equals(pd.RangeIndex(n_histories)):
        names = [name or "index" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    for label, column in frame.items():
        name = "_".join(map(str, label)).strip("_") if isinstance(label, tuple) else str(label)
        try:
            values = np.array(column.replace(pd.NA, np.nan).tolist(), float)
            dimensions = _dimensions(path, values, n_histories)
            table += (
                [Column(name, values)] if values.ndim == 1 else _columns_of_array(name, dimensions)
            )
        except (TypeError, ValueError):
            fault = f"Column {name!r} of {path} must hold numbers, or lists of one length."
            table.append(Column(name, np.full(n_histories, np.nan), fault))
    return table


def _dimensions(
    source: Path | str, values: np.ndarray, n_histories: int, steps: int | None = None
) -> np.ndarray:
    """Check an array of latents, and return it as [Z, H]: one row for each dimension."""
    if values.dtype.kind not in "biuf":
        raise QpwmError(f"{source} holds {values.dtype}, not real numbers. Save it as float32.")
    return joined_state(source, [values], n_histories, steps).T.astype(float, order="C")


def _columns_of_array(array: str, dimensions: np.ndarray) -> list[Column]:
    """Make columns of the dimensions [Z, H] of a named array: z[0], z[1] and so on."""
    return [
        Column(f"{array}[{i}]" if len(dimensions) > 1 else array, values, array=array)
        for i, values in enumerate(dimensions)
    ]


def joined_state(
    source: Path | str, parts: list[np.ndarray], n_histories: int, steps: int | None
) -> np.ndarray:
    """Lay a state's parts and layers side by side, as [H, Z]. Errors name the `source`."""
    parts = flat_layers(str(source), parts, n_histories, steps)
    for part in parts:
        _check_shape(source, part.shape, n_histories)
    return np.column_stack(parts)


def _check_shape(source: Path | str, shape: tuple[int, ...], n_histories: int) -> None:
    """Refuse a shape other than [H] or [H, Z], with advice on what may have gone wrong."""
    if len(shape) in (1, 2) and shape[0] == n_histories and all(shape):
        return
    if len(shape) > 2:
        advice = "Give each history's latent after its last step alone, flattened."
    elif shape[1:] == (n_histories,):
        advice = "Transpose it."
    else:
        advice = "Encode each history of that export once, in its order."
    raise QpwmError(
        f"{source} has shape {list(shape)}, but {n_histories:,} histories need "
        f"[{n_histories}, latent size]. {advice}"
    )
