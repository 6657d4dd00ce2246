"""A table of numbers as programs and spreadsheets write it, with or without header and index."""

import csv
import re
from pathlib import Path

import numpy as np

from qpwm.errors import QpwmError

ID_NAMES = "history", "history_id", "id", "ids", "idx", "index", "row", "rows", "unnamed: 0"
_MISSING = "", "na", "n/a", "#n/a", "null", "none"
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|[-+]?(nan|inf)", re.I)
_WHOLE = re.compile(r"-?\d+")

Rows = dict[int, list[str]]  # by line


def read_delimited(path: Path, n_rows: int) -> tuple[np.ndarray, list[str]]:
    """The values, and each column's name, which is blank without a header."""
    rows, names = _rows(path), []
    for line, cells in list(rows.items()):
        if not _is_header(cells, rows, n_rows):
            break
        names = [] if rows.pop(line)[0].startswith("#") else cells
    if not rows:
        raise QpwmError(f"{path} has no rows of numbers. It must be UTF-8 text.")
    width = (values := _numbers(path, rows)).shape[1]
    if len(names) == width - 1 > 0 and counts(values[:, 0]):  # R gives the index no name
        names = ["index", *names]
    if len(names) not in (0, 1, width):
        raise QpwmError(
            f"{path} has {len(names)} names in its header, and {width} values in a row. "
            "With decimal commas, separate the values by semicolons."
        )
    return values, [names[0] or "index", *names[1:]] if len(names) == width else [""] * width


def counts(column: np.ndarray) -> bool:
    """Whether it holds 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    return any(np.array_equal(np.sort(column), first + np.arange(len(column))) for first in (0, 1))


def _rows(path: Path) -> Rows:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t;,"')}
    body = list(lines.values())[len(lines) // 2 :][:20]
    bare = re.sub(r'"[^"]*"', "", "\n".join(body))
    delimiter = next((mark for mark in ";\t|" if mark in bare), "," if "," in bare else " ")
    if delimiter == "," and re.search(r"\d,\d+([eE][-+]?\d+)? +-?\d", bare):
        delimiter = " "
    elif delimiter == "," and _is_one_column(list(lines.values())[1:]):
        delimiter = ";"
    try:
        split = csv.reader(lines.values(), delimiter=delimiter, skipinitialspace=True)
        rows = {n: [cell.strip() for cell in cells] for n, cells in zip(lines, split, strict=False)}
    except csv.Error as error:
        raise QpwmError(f"{path} cannot be read as CSV: {error}") from None
    widths = (i + 1 for cells in rows.values() for i, cell in enumerate(cells) if cell)
    width = max(widths, default=0)  # a delimiter may end each line
    return {line: cells[:width] for line, cells in rows.items()}


def _is_one_column(lines: list[str]) -> bool:
    """Of decimal commas: no second column of whole numbers would be written as 05."""
    halves = [re.fullmatch(r"\s*-?\d+(,\d+([eE][-+]?\d+)?)?\s*", line) for line in lines]
    return all(halves) and any(re.search(r",0\d|-0,|[eE]", line) for line in lines)


def _is_header(cells: list[str], rows: Rows, n_rows: int) -> bool:
    """A title or names, or the names 0, 1, 2, ... that pandas gives."""
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    if not any(numeric) or cells[0].startswith("#"):
        return len(rows) > n_rows or any(cell.lower() not in _MISSING for cell in cells)
    named = [cell for cell in cells if cell and cell.lower() not in ID_NAMES]
    if named in ([str(first + i) for i in range(len(named))] for first in (0, 1)):
        fractions = any(not _WHOLE.fullmatch(c) for own in list(rows.values())[1:9] for c in own)
        return len(rows) == n_rows + 1 or len(named) < len(cells) or (fractions and len(named) > 1)
    return False


def _numbers(path: Path, rows: Rows) -> np.ndarray:
    width = int(np.bincount([len(cells) for cells in rows.values()]).argmax())
    cells = [cell for own in rows.values() for cell in own]
    commas = sum("," in cell for cell in cells) > sum("." in cell for cell in cells)
    values = np.empty((len(rows), width))
    for out, (line, own) in zip(values, rows.items(), strict=True):
        if len(own) != width:
            raise QpwmError(
                f"{path}, line {line}: {len(own)} values, where most lines have {width}. "
                "With decimal commas, separate the values by semicolons."
            )
        for column, cell in enumerate(own):
            try:
                out[column] = _number(cell, commas)
            except ValueError:
                raise QpwmError(
                    f"{path}, line {line}, column {column + 1}: {cell[:40]!r} is not a number"
                    f"{' with a decimal comma, as the others have' * commas}."
                ) from None
    return values


def _number(cell: str, decimal_comma: bool) -> float:
    if cell.lower() in _MISSING:
        return np.nan
    if ("." if decimal_comma else ",") in cell:
        raise ValueError(cell)
    return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
