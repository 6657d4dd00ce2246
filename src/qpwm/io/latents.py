"""A user's latents, from .npy, .npz, Parquet or CSV, as one row for each history."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from qpwm.errors import QpwmError
from qpwm.io.delimited import ID_NAMES, counts, read_delimited

_TEXT = ".csv", ".tsv", ".txt"


def load_latents(path: Path, n_histories: int) -> np.ndarray:
    """[H, Z]. Rows that carry their history's number may come in any order."""
    readers = {".npy": _numpy, ".npz": _numpy, ".parquet": _parquet, ".pq": _parquet}
    if (suffix := path.suffix.lower()) not in (*readers, *_TEXT):
        raise QpwmError(f"{path} must be a .npy, .npz, .parquet or .csv file.")
    try:
        values, names = (
            read_delimited(path, n_histories) if suffix in _TEXT else readers[suffix](path)
        )
        if values.dtype.kind not in "biuf":
            raise QpwmError(f"{path} holds {values.dtype}, not real numbers. Save it as float32.")
    except QpwmError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise QpwmError(f"{path} cannot be read as a {suffix} file of numbers: {error}") from None

    check_shape(path, values.shape, n_histories)
    latents = _in_order(path, values.reshape(n_histories, -1).astype(float), names)
    for row, column in np.argwhere(~np.isfinite(latents))[:1]:
        count = (~np.isfinite(latents)).any(1).sum()
        raise QpwmError(
            f"{path} has a missing, NaN or infinite value for history {row}, in latent {column}; "
            f"{count:,} histories have one. Encode those again."
        )
    return latents


def check_shape(source: Path | str, shape: tuple[int, ...], n: int) -> None:
    if len(shape) in (1, 2) and shape[0] == n and all(shape):
        return
    if len(shape) > 2:
        advice = "Give each history's latent after its last step alone, flattened."
    elif shape[1:] == (n,):
        advice = "Transpose it."
    else:
        advice = "Encode each history of that export once, in its order."
    raise QpwmError(
        f"{source} has shape {list(shape)}, but {n:,} histories need [{n}, latent size]. {advice}"
    )


def _in_order(path: Path, values: np.ndarray, names: list[str]) -> np.ndarray:
    """Without the columns that number the rows, and sorted by them."""
    n, width = values.shape
    names = [name.lower() for name in names] + [""] * (width - len(names))
    whole = (values == values.round()).all(0)

    def numbers_rows(i: int) -> bool:
        """Beside real latents, a numbering with a few faults is still one, to be refused."""
        column = values[:, i]
        botched = whole[i] and not whole.all() and len(set(column)) > 0.9 * n
        return width > 1 and (names[i] in ID_NAMES or counts(column) or botched)

    found = list(filter(numbers_rows, range(width)))
    if len(found) == width:
        raise QpwmError(f"Every column of {path} numbers the rows, and none is a latent.")
    deciding = [i for i in found if names[i].startswith("history")] or found
    orders = [_order(path, values[:, i], names[i] or f"number {i + 1}") for i in deciding]
    if any(not np.array_equal(order, orders[0]) for order in orders):
        raise QpwmError(f"{path} numbers its rows in two ways. Name the right column 'history'.")
    return np.delete(values, found, axis=1)[orders[0] if orders else slice(None)]


def _order(path: Path, ids: np.ndarray, name: str) -> np.ndarray:
    """They may count from 0 or from 1."""
    n = len(ids)
    first = int(0 not in ids and n in ids)
    if len(missing := np.setdiff1d(np.arange(first, first + n), ids)):
        raise QpwmError(
            f"The rows of {path} do not match the histories: in column '{name}', no row has the "
            f"number {missing[0]}. Number them from 0 to {n - 1}, each once, or drop that column."
        )
    return np.argsort(ids)


def _numpy(path: Path) -> tuple[np.ndarray, list[str]]:
    with path.open("rb") as file:
        if isinstance(loaded := np.load(file), np.ndarray):
            return loaded, []
        ids = [name for name in loaded if name.lower() in ID_NAMES]
        names = ["latents"] if "latents" in loaded else [name for name in loaded if name not in ids]
        if len(names) != 1:
            raise QpwmError(f"{path} holds the arrays {list(loaded)}. Name one of them 'latents'.")
        if not ids or loaded[names[0]].ndim > 2:
            return loaded[names[0]], []
        return np.column_stack([loaded[name] for name in (*ids, *names)]), ids


def _parquet(path: Path) -> tuple[np.ndarray, list[str]]:
    """A column for each dimension, or one column of lists."""
    import pandas as pd

    frame, columns, names = pd.read_parquet(path), [], []
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.rename_axis(frame.index.name or "index").reset_index(allow_duplicates=True)
    for name, column in frame.items():
        try:
            columns.append(np.array(column.replace(pd.NA, np.nan).tolist(), float))
        except (TypeError, ValueError):
            raise QpwmError(
                f"Column '{name}' of {path} must hold numbers, or lists of one length. Drop it."
            ) from None
        names += [str(name)] if columns[-1].ndim == 1 else [""] * columns[-1].shape[1]
    return np.column_stack(columns), names
