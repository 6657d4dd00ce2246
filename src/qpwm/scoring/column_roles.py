"""Decide which columns of a user's file are the latent, and which says whose row each is.

A column that numbers the rows is never the latent, unless `--columns` names it. Every other column
is, provided that it is like the rest in its name and its values. `_strays` is that rule. A file
with a stray column is refused, since a guess either way could change the score in silence.
"""

from collections import Counter
from pathlib import Path
from shlex import quote
from string import ascii_lowercase

import numpy as np

from qpwm.errors import QpwmError
from qpwm.metrics.labels import series_name
from qpwm.scoring.columns import Column, listed, select

_ID_NAMES = (
    *("history", "history_id", "id", "ids", "idx", "index", "indices"),
    *("row", "rows", "unnamed: 0"),
)
_STOCK_NAMES = {"#", "V#", "Column#"}  # what pandas, R and Excel call columns that have none
_AS_THEY_ARE = "none"
_OR_AS_THEY_ARE = f"If the rows are in the export's order, give --order {_AS_THEY_ARE}."


def latent_columns(
    path: Path, table: list[Column], columns: str | None, order: str | None
) -> list[Column]:
    """Choose the latent's columns: those that `columns` names, or all but the rows' numbering.

    `columns` and `order` are the options as typed. With `*`, stray columns are taken too.
    """
    if columns and columns != "*":
        latent = select(path, table, columns)
    else:
        numbering = set(_named_by_order(path, table, order))
        if len(table) > 1:
            numbering.update(filter(_numbers_rows, table))
        latent = [column for column in table if column not in numbering]
        if not latent:
            raise QpwmError(
                f"Every column of {path} numbers the rows. Name the latent with --columns."
            )
        if not columns:
            latent = _in_array(latent, "latents") or _in_array(latent, "latent") or latent
            _refuse_strays(path, latent)
    if fault := next((column.fault for column in latent if column.fault), ""):
        raise QpwmError(fault)
    return latent


def _in_array(columns: list[Column], name: str) -> list[Column]:
    """Keep the columns that came from the array, or the column of lists, with this name."""
    return [column for column in columns if (column.array or "").lower() == name]


def _refuse_strays(path: Path, columns: list[Column]) -> None:
    """Raise a QpwmError that asks for `--columns`, if any of these may not be the latent."""
    strays, reason = _strays(columns)
    if not strays or len(columns) == 1:
        return
    stray = set(strays)
    others = listed(column for column in columns if column not in stray)
    example = f", as in --columns {quote(others)}" if others else ""
    raise QpwmError(
        f"{path} holds {listed(columns):.300}, of which column {listed(strays):.300} {reason} and "
        f"may be no part of the latent. Name the latent's columns{example}, or give --columns '*' "
        "for all."
    )


def _strays(columns: list[Column]) -> tuple[list[Column], str]:
    """Find the columns that are unlike the latent's, and say in what way.

    A latent's columns come from one array, and their names are one series, as z0, z1 or x, y, z.
    None of them counts the rows. If the names say nothing, as a spreadsheet's do, whole numbers do
    not stand beside fractions.
    """
    names = Counter(column.name for column in columns)
    are_letters = max(map(len, names)) == 1 and "".join(sorted(names)).lower() in ascii_lowercase
    series = {c: (c.array, "#" if are_letters else series_name(c.name)) for c in columns}
    (array, name), _ = Counter(series.values()).most_common(1)[0]
    if unlike := [column for column in columns if series[column] != (array, name)]:
        return unlike, "is named unlike the others"
    if 1 < len(names) < len(columns):
        return [column for column in columns if names[column.name] > 1], "is there twice"

    counts = [column for column in columns if _nearly_numbers_rows(column)]
    if not counts and _mostly_counts_up(columns[0]):
        counts = columns[:1]
    if not counts and array is None and name in _STOCK_NAMES:
        counts = _whole_beside_fractions(columns)
    return counts, "holds whole numbers, like an index or a length,"


def _numbers_rows(column: Column) -> bool:
    """Say whether a column is named as an index, or counts from 0 or 1 in any order."""
    if column.name.lower() in _ID_NAMES:
        return True
    count = np.arange(len(column.values))
    return column.whole and any(
        np.array_equal(np.sort(column.values), first + count) for first in (0, 1)
    )


def _nearly_numbers_rows(column: Column) -> bool:
    """Say whether a column numbers the rows but for a few faults, or from another start.

    A latent's discrete codes repeat more often, or spread further.
    """
    values, n_rows = column.values[np.isfinite(column.values)], len(column.values)
    return column.whole and len(np.unique(values)) > 0.9 * n_rows and bool(np.ptp(values) <= n_rows)


def _mostly_counts_up(column: Column) -> bool:
    """Say whether a column mostly rises by 1, as an index that restarts in each batch does."""
    return column.whole and bool(np.mean(np.diff(column.values) == 1) > 0.5)


def _whole_beside_fractions(columns: list[Column]) -> list[Column]:
    """Return the columns of whole numbers, if there are also columns of fractions.

    One-hot codes, and dead or saturated units, do not count: they add up to the same in every row.
    """
    whole = [column for column in columns if column.whole and np.isfinite(column.values).all()]
    if not whole or all(column.whole or column.fault for column in columns):
        return []
    return whole if np.ptp(sum(abs(column.values) for column in whole)) else []


def order_columns(
    path: Path, table: list[Column], latent: list[Column], columns: str | None, order: str | None
) -> list[Column]:
    """Choose the columns that hold each row's history. With none, the file's order stands.

    They are those that `order` names, or else any outside the latent that number the rows. A column
    named `history` overrules the others. One that only may number the rows is refused.
    """
    if order:
        return _named_by_order(path, table, order)
    in_latent, arrays = set(latent), {None, *(column.array for column in latent)}
    spare = [column for column in table if column not in in_latent]
    # Another array must say so by its name, since it may be any permutation.
    keys = [
        column
        for column in filter(_numbers_rows, spare)
        if column.array in arrays or column.name.lower() in _ID_NAMES
    ]
    keys = [key for key in keys if key.name.lower().startswith("history")] or keys
    doubtful = []
    # A count in the file's order settles nothing: pandas adds one to any table.
    if not any(key.name.lower().startswith("history") or _is_shuffled(key) for key in keys):
        nearly = filter(_nearly_numbers_rows, spare)
        doubtful += [column for column in nearly if not (np.diff(column.values) > 0).all()]
    if columns:  # the user left it out of the latent, perhaps as data of another kind
        doubtful += [key for key in keys if _is_shuffled(key) and key.name.lower() not in _ID_NAMES]
    if doubtful:
        name = doubtful[0].name
        raise QpwmError(
            f"In {path}, {name!r} may number the rows. If it holds each row's history, "
            f"give --order {quote(name)}. {_OR_AS_THEY_ARE}"
        )
    return keys


def _named_by_order(path: Path, table: list[Column], order: str | None) -> list[Column]:
    """Return the columns that the option `--order` names, if it names any."""
    return select(path, table, order) if order and order != _AS_THEY_ARE else []


def _is_shuffled(key: Column) -> bool:
    """Say whether a numbering does anything but count up by 1, so that it would move rows."""
    return bool((np.diff(key.values) != 1).any())


def row_order(path: Path, keys: list[Column]) -> np.ndarray:
    """Return the file's row for each history [H], by numberings that must all agree."""
    first, *others = (_rows_by_number(path, key) for key in keys)
    if any(not np.array_equal(other, first) for other in others):
        raise QpwmError(
            f"{path} numbers its rows in two ways: {listed(keys)}. Choose one with --order."
        )
    return first


def _rows_by_number(path: Path, key: Column) -> np.ndarray:
    """Sort the rows by a column, which must number each history once, from 0 or from 1."""
    ids, n = key.values, len(key.values)
    first = 1 if 0 not in ids and n in ids else 0
    if len(missing := np.setdiff1d(np.arange(first, first + n), ids)):
        cause = f"no row has the number {missing[0]}"
        raise QpwmError(
            f"The rows of {path} do not match the histories: in column {key.name!r}, "
            f"{'there is not one number for each' if key.fault else cause}. "
            f"Number them from 0 to {n - 1}, each once. {_OR_AS_THEY_ARE}"
        )
    return np.argsort(ids)
