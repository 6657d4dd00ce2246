"""A user's latents, from memory, .npy, .npz, Parquet or CSV, as one row for each history.

Without `--columns`, columns named alike (z0,z1 or x,y,z) are the latent. A file is refused if some
of it may not be: other names, nameless whole numbers beside fractions (unless one-hot, constant or
all ±1), or what is nearly a numbering. Without `--order`, any column that holds each history's
number once is a numbering; if two disagree, `history` decides.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from shlex import quote
from string import ascii_lowercase
from typing import Any, NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from qpwm.collecting.histories import Histories
from qpwm.errors import QpwmError
from qpwm.metrics.arrays import flat_layers, latent_array, state_parts
from qpwm.metrics.labels import labels
from qpwm.scoring.columns import Column, listed, select, stem
from qpwm.scoring.delimited import read_delimited

_ID_NAMES = (
    *("history", "history_id", "id", "ids", "idx", "index", "indices"),
    *("row", "rows", "unnamed: 0"),
)
_STOCK_NAMES = "#", "V#", "Column#"  # what pandas, R and Excel call columns that have none
_AS_THEY_ARE = "none"
_OR_AS_THEY_ARE = f"If the rows are in the export's order, give --order {_AS_THEY_ARE}."


class Latents(NamedTuple):
    values: np.ndarray  # [H, Z]
    account: str  # which columns were used, and for what


def latent_rows(latents: Any, histories: Histories) -> np.ndarray:
    """Read an array, a tensor, a table or a recurrent state as [H, Z]."""
    given, n = state_parts(latents), len(histories)
    parts = [latent_array(part) for part in given]
    values = _joined("latents", parts, n, longest(histories))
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
    """`columns` names the latent's, and `order` the one that holds each row's history.

    Either may be left out where the file allows one reading alone. `steps` is the longest
    history's length, by which an array of layers is told from one of steps.
    """
    table = _read(path, n_histories, steps)
    named = select(path, table, columns) if columns and columns != "*" else []
    given = select(path, table, order) if order and order != _AS_THEY_ARE else []
    numbering = {c for c in table if len(table) > 1 and _numbers_rows(c)}.difference(named)
    numbering.update(given)
    rest = [column for column in table if column not in numbering]
    if not named and not rest:
        raise QpwmError(f"Every column of {path} numbers the rows. Name the latent with --columns.")
    latent = named or (rest if columns else _evident(path, rest))
    if fault := next((column.fault for column in latent if column.fault), ""):
        raise QpwmError(fault)

    used = set(latent)
    spare = [column for column in table if column not in used]
    keys = given if order else _keys(path, spare, {column.array for column in latent})
    for key in filter(_shuffled, keys if columns and not order else []):
        if key.name.lower() not in _ID_NAMES:
            raise QpwmError(_may_number_rows(path, key))
    orders = [_order(path, key) for key in keys] or [np.arange(n_histories)]
    if any(not np.array_equal(other, orders[0]) for other in orders):
        raise QpwmError(
            f"{path} numbers its rows in two ways: {listed(keys)}. Choose one with --order."
        )
    values = np.column_stack([column.values for column in latent])[orders[0]]
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise QpwmError(
            f"{path} has a missing, NaN or infinite value for history {row}, in column "
            f"{latent[column].name!r}; {(~np.isfinite(values)).any(1).sum():,} histories have one. "
            "Encode those again."
        )
    account = f"Latent columns: {listed(latent)}. Row order: {listed(keys) or 'as in the file'}."
    unused = listed(column for column in spare if column not in keys)
    return Latents(values, account + f" Left out: {unused}." * bool(unused))


def _joined(source: Path | str, parts: list[np.ndarray], n: int, steps: int | None) -> np.ndarray:
    """Lay a state's parts and layers side by side, as [H, Z]."""
    parts = flat_layers(str(source), parts, n, steps)
    for part in parts:
        _check_shape(source, part.shape, n)
    return np.column_stack(parts)


def _check_shape(source: Path | str, shape: tuple[int, ...], n: int) -> None:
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


def _evident(path: Path, columns: list[Column]) -> list[Column]:
    """The latent, if nothing in the file suggests that some of it is something else."""
    for name in ("latents", "latent"):
        if own := [column for column in columns if (column.array or "").lower() == name]:
            columns = own
            break
    names = [column.name for column in columns]
    stems = Counter(stem(name)[0] for name in names)
    letters = max(map(len, names)) == 1 and "".join(sorted(names)).lower() in ascii_lowercase
    alike = (len(stems) == 1 or letters) and len(set(names)) in (1, len(names))
    if not alike or len({column.array for column in columns}) > 1:
        likely = listed(c for c in columns if stem(c.name)[0] == stems.most_common(1)[0][0])
        raise QpwmError(
            f"{path} holds {listed(columns):.300}, which may not all be the latent. Name its "
            f"columns, as in --columns {quote(likely)}, or give --columns '*' for all."
        )
    odd = [column for column in columns if _nearly_numbers_rows(column)]
    if columns[0].whole and np.mean(np.diff(columns[0].values) == 1) > 0.5:
        odd = odd or columns[:1]  # an index that starts again
    if columns[0].array is None and (letters or stems.keys() <= set(_STOCK_NAMES)):
        odd = odd or _counters(columns)
    if odd and len(columns) > 1:
        others = listed(column for column in columns if column not in odd)
        raise QpwmError(
            f"In {path}, column {listed(odd):.300} holds whole numbers, which may be an index or a "
            "length and no part of the latent. Give --columns '*' if it is part, or name the "
            f"latent's columns{f', as in --columns {quote(others)}' * bool(others)}."
        )
    return columns


def _counters(columns: list[Column]) -> list[Column]:
    """Of nameless columns: whole numbers beside fractions."""
    whole = [column for column in columns if column.whole and np.isfinite(column.values).all()]
    if not whole or all(column.whole or column.fault for column in columns):
        return []
    # One-hot codes, and dead or saturated units, add up to the same in every row.
    return whole if np.ptp(sum(abs(column.values) for column in whole)) else []


def _numbers_rows(column: Column) -> bool:
    """By its name, or because it holds 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    n = len(column.values)
    return column.name.lower() in _ID_NAMES or (
        column.whole
        and any(np.array_equal(np.sort(column.values), first + np.arange(n)) for first in (0, 1))
    )


def _nearly_numbers_rows(column: Column) -> bool:
    """With a few faults, or from another start. Codes repeat more often, or spread further."""
    values, n = column.values[np.isfinite(column.values)], len(column.values)
    return column.whole and len(np.unique(values)) > 0.9 * n and bool(np.ptp(values) <= n)


def _keys(path: Path, spare: list[Column], arrays: set[str | None]) -> list[Column]:
    """Those that number the rows. Another array must say so by name: it may be any permutation."""
    keys = [
        column
        for column in filter(_numbers_rows, spare)
        if column.array in {None, *arrays} or column.name.lower() in _ID_NAMES
    ]
    # A count in the file's own order settles nothing: pandas adds one to any table.
    settled = any(key.name.lower().startswith("history") or _shuffled(key) for key in keys)
    for column in [] if settled else filter(_nearly_numbers_rows, spare):
        if not (np.diff(column.values) > 0).all():
            raise QpwmError(_may_number_rows(path, column))
    return [key for key in keys if key.name.lower().startswith("history")] or keys


def _may_number_rows(path: Path, column: Column) -> str:
    return (
        f"In {path}, {column.name!r} may number the rows. If it holds each row's history, "
        f"give --order {quote(column.name)}. {_OR_AS_THEY_ARE}"
    )


def _shuffled(key: Column) -> bool:
    return bool((np.diff(key.values) != 1).any())


def _order(path: Path, key: Column) -> np.ndarray:
    """They may count from 0 or from 1."""
    ids, n = key.values, len(key.values)
    first = int(0 not in ids and n in ids)
    if len(missing := np.setdiff1d(np.arange(first, first + n), ids)):
        cause = f"no row has the number {missing[0]}"
        raise QpwmError(
            f"The rows of {path} do not match the histories: in column {key.name!r}, "
            f"{'there is not one number for each' if key.fault else cause}. "
            f"Number them from 0 to {n - 1}, each once. {_OR_AS_THEY_ARE}"
        )
    return np.argsort(ids)


def _read(path: Path, n: int, steps: int | None) -> list[Column]:
    readers: dict[str, Callable[[Path, int], list[Column]]]
    readers = dict.fromkeys((".npy", ".npz"), partial(_numpy, steps=steps))
    readers |= dict.fromkeys((".parquet", ".pq"), _parquet)
    readers |= dict.fromkeys((".csv", ".tsv", ".txt"), _text)
    if (suffix := path.suffix.lower()) not in readers:
        raise QpwmError(f"{path} must be a .npy, .npz, .parquet or .csv file.")
    try:
        if not (table := readers[suffix](path, n)):
            raise QpwmError(f"{path} is empty. Save the latents in it.")
    except QpwmError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile, ZlibError) as error:
        raise QpwmError(f"{path} cannot be read as a {suffix} file of numbers: {error}") from None
    return table


def _text(path: Path, n: int) -> list[Column]:
    table = read_delimited(path, n)
    _check_shape(path, (len(table[0].values), len(table)), n)
    return table


def _numpy(path: Path, n: int, steps: int | None) -> list[Column]:
    with path.open("rb") as file:
        if isinstance(loaded := np.load(file), np.ndarray):
            return [
                Column(str(i), one, array="")
                for i, one in enumerate(_axes(path, loaded, n, steps), 1)
            ]
        table = []
        for name in loaded:
            source = f"The array {name!r} of {path}"
            try:
                table += _parts(name, _axes(source, np.asarray(loaded[name]), n, steps))
            except ValueError as error:  # numpy's own is for an array of objects
                fault = error if isinstance(error, QpwmError) else f"{source} is unusable: {error}"
                table.append(Column(name, np.full(n, np.nan), str(fault), name))
        return table


def _parquet(path: Path, n: int) -> list[Column]:
    """A column for each dimension, or one column of lists."""
    import pandas as pd

    frame, table = pd.read_parquet(path), []
    _check_shape(path, frame.shape, n)
    if not frame.index.equals(pd.RangeIndex(n)):
        names = [name or "index" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    for label, column in frame.items():
        name = "_".join(map(str, label)).strip("_") if isinstance(label, tuple) else str(label)
        try:
            values = np.array(column.replace(pd.NA, np.nan).tolist(), float)
            own = _axes(path, values, n)
            table += [Column(name, values)] if values.ndim == 1 else _parts(name, own)
        except (TypeError, ValueError):
            fault = f"Column {name!r} of {path} must hold numbers, or lists of one length."
            table.append(Column(name, np.full(n, np.nan), fault))
    return table


def _axes(source: Path | str, values: np.ndarray, n: int, steps: int | None = None) -> np.ndarray:
    """[Z, H]"""
    if values.dtype.kind not in "biuf":
        raise QpwmError(f"{source} holds {values.dtype}, not real numbers. Save it as float32.")
    return _joined(source, [values], n, steps).T.astype(float, order="C")


def _parts(array: str, axes: np.ndarray) -> list[Column]:
    return [
        Column(f"{array}[{i}]" if len(axes) > 1 else array, values, array=array)
        for i, values in enumerate(axes)
    ]
