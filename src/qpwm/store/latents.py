"""A user's latents, from .npy, .npz, Parquet or CSV, as one row for each history."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from qpwm.errors import QpwmError
from qpwm.store.delimited import ID_NAMES, read_delimited

_TEXT = ".csv", ".tsv", ".txt"


def load_latents(path: Path, n_histories: int) -> np.ndarray:
    """[H, Z]. Rows that carry their history's number may come in any order."""
    readers = {".npy": _numpy, ".npz": _numpy, ".parquet": _parquet, ".pq": _parquet}
    if (suffix := path.suffix.lower()) not in (*readers, *_TEXT):
        raise QpwmError(f"{path} must be a .npy, .npz, .parquet or .csv file.")
    try:
        values, ids = (
            read_delimited(path, n_histories) if suffix in _TEXT else readers[suffix](path)
        )
        if values.dtype.kind not in "biuf":
            raise QpwmError(f"{path} holds {values.dtype}, not real numbers. Save it as float32.")
    except QpwmError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise QpwmError(f"{path} cannot be read as a {suffix} file of numbers: {error}") from None

    _check_shape(path, values.shape, n_histories)
    latents = values.reshape(n_histories, -1).astype(float)
    if ids is not None:
        latents = latents[_order(path, ids, n_histories)]
    for row, column in np.argwhere(~np.isfinite(latents))[:1]:
        count = (~np.isfinite(latents)).any(1).sum()
        raise QpwmError(
            f"{path} has a missing, NaN or infinite value for history {row}, in latent {column}; "
            f"{count:,} histories have one. Encode those again."
        )
    return latents


def _check_shape(path: Path, shape: tuple[int, ...], n: int) -> None:
    if len(shape) in (1, 2) and shape[0] == n and all(shape):
        return
    if len(shape) > 2:
        advice = "Give each history's latent after its last step alone, flattened."
    elif shape[1:] == (n,):
        advice = "Transpose it."
    else:
        advice = "Encode each history of that export once, in its order."
    raise QpwmError(
        f"{path} has shape {list(shape)}, but {n:,} histories need [{n}, latent size]. {advice}"
    )


def _order(path: Path, ids: np.ndarray, n: int) -> np.ndarray:
    """They may count from 0 or from 1."""
    if ids.shape != (n,) or ids.dtype.kind not in "iuf":
        raise QpwmError(f"In {path}, the histories' numbers must be {n:,} whole numbers.")
    first = int(0 not in ids and n in ids)
    if len(missing := np.setdiff1d(np.arange(first, first + n), ids)):
        raise QpwmError(
            f"The rows of {path} do not match the histories: no row has the number {missing[0]}. "
            f"Number them from 0 to {n - 1}, each once."
        )
    return np.argsort(ids)


def _numpy(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    with path.open("rb") as file:
        if isinstance(loaded := np.load(file), np.ndarray):
            return loaded, None
        ids = [name for name in loaded if name.lower() in ID_NAMES]
        names = ["latents"] if "latents" in loaded else [name for name in loaded if name not in ids]
        if len(names) != 1:
            raise QpwmError(f"{path} holds the arrays {list(loaded)}. Name one of them 'latents'.")
        return loaded[names[0]], loaded[ids[0]] if ids else None


def _parquet(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """A column for each dimension, or one column of lists."""
    import pandas as pd

    frame = pd.read_parquet(path)
    ids = [name for name in frame if str(name).lower() in ID_NAMES]
    numbers = frame[ids[0]] if ids else frame.index
    numbered = ids or numbers.name or sorted(numbers) == list(range(len(frame)))
    columns = []
    for name in frame.columns.drop(ids):
        try:
            columns.append(np.array(frame[name].replace(pd.NA, np.nan).tolist(), float))
        except (TypeError, ValueError):
            raise QpwmError(
                f"Column '{name}' of {path} must hold numbers, or lists of one length. Drop it, "
                "or name it 'history' if it numbers the rows."
            ) from None
    return np.column_stack(columns), numbers.to_numpy() if numbered else None
