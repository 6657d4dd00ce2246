"""Read a table of numbers as programs and spreadsheets write it, with or without a header."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from qpwm.errors import QpwmError
from qpwm.scoring.columns import Column

_MISSING = "", "na", "n/a", "#n/a", "null", "none"
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_MISSING, np.nan)
_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*(e[-+]?\d+)?|[-+]?(nan|inf)|true|false", re.I
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_COMMA_ADVICE = "With decimal commas, separate the values by semicolons."

Rows = dict[int, list[str]]  # the cells of each line, by its number


def read_delimited(path: Path, n_rows: int) -> list[Column]:
    """Read a CSV or like file as columns, whatever its delimiter and decimal mark.

    `n_rows`, the number of rows expected, serves only to tell a header of numbers from a row.
    """
    rows, above = _split_rows(path), []
    while rows and _is_header(rows, n_rows):
        above.append(rows.pop(next(iter(rows))))
    if not rows:
        ending = f", and ends with {above[-1][0][:40]!r}" if above else ""
        raise QpwmError(
            f"{path} has no rows of numbers{ending}. Give a number, True or False in each cell, "
            "as UTF-8 text."
        )
    width = int(np.bincount([len(cells) for cells in rows.values()]).argmax())
    for line, cells in rows.items():
        if len(cells) != width:
            raise QpwmError(
                f"{path}, line {line}: {len(cells)} values, where most lines have {width}. "
                + _COMMA_ADVICE
            )
    columns = list(zip(*rows.values(), strict=True))
    numeric = "".join("".join(cells) for cells in columns if _NUMBER.fullmatch(cells[0]))
    decimal_comma = numeric.count(",") > numeric.count(".")
    names = [
        name or str(place) for place, name in enumerate(_header_names(path, above, columns), 1)
    ]
    return [
        _parse_column(path, name, dict(zip(rows, cells, strict=True)), decimal_comma)
        for name, cells in zip(names, columns, strict=True)
    ]


def _split_rows(path: Path) -> Rows:
    """Split each line of a file into its cells, leaving out the lines that are empty."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t;,"')}
    if stated := re.match(r'"?sep=(.)', text, re.I):  # Excel's way to say it
        del lines[1]
    delimiter = stated[1] if stated else _guess_delimiter(list(lines.values()))
    try:
        split = csv.reader(lines.values(), delimiter=delimiter, skipinitialspace=True)
        rows = {n: [cell.strip() for cell in cells] for n, cells in zip(lines, split, strict=False)}
    except csv.Error as error:
        raise QpwmError(f"{path} cannot be read as CSV: {error}") from None
    widths = (i + 1 for cells in rows.values() for i, cell in enumerate(cells) if cell)
    width = max(widths, default=1)  # a delimiter may end each line
    return {line: cells[:width] for line, cells in rows.items()}


def _guess_delimiter(lines: list[str]) -> str:
    """Work out what separates the cells, from lines in the middle, which hold no title."""
    unquoted = re.sub(r'"[^"]*"', "", "\n".join(lines[len(lines) // 2 :][:20]))
    delimiter = next((mark for mark in ";\t|, " if mark in unquoted), ";")
    if delimiter == "," and re.search(r"\d,\d+([eE][-+]?\d+)? +-?\d", unquoted):
        return " "
    return ";" if delimiter == "," and _is_one_column(lines[1:]) else delimiter


def _is_one_column(lines: list[str]) -> bool:
    """Say whether lines such as 1,05 hold one number with a decimal comma, and not two.

    The sign is what no pair of whole numbers would have: 05, -0 or an exponent.
    """
    halves = [re.fullmatch(r"\s*-?\d+(,\d+([eE][-+]?\d+)?)?\s*", line) for line in lines]
    return all(halves) and any(re.search(r",0\d|-0,|[eE]", line) for line in lines)


def _is_header(rows: Rows, n_rows: int) -> bool:
    """Say whether the first row is a title or names, which may be the 0, 1, 2, ... of pandas."""
    cells, *below = islice(rows.values(), 9)
    labels = list(filter(_NUMBER.fullmatch, cells))
    if not labels or cells[0].startswith("#"):
        return len(rows) > n_rows or any(cell.lower() not in _MISSING for cell in cells)
    if set(labels) not in ({str(first + i) for i in range(len(labels))} for first in (0, 1)):
        return False
    under = [
        (name in labels, cell.lstrip("-").isdigit())
        for row in below
        for name, cell in zip(cells, row, strict=False)
        if _NUMBER.fullmatch(cell)
    ]
    words = any(not labelled for labelled, _ in under)
    fractions = len(labels) > 1 and any(not whole for _, whole in under)
    return len(rows) == n_rows + 1 or words or fractions


def _header_names(
    path: Path, above: list[list[str]], columns: Sequence[Sequence[str]]
) -> list[str]:
    """Find the columns' names, in the last line above the numbers that is no title or comment.

    Without such a line, each name is empty.
    """
    width = len(columns)
    names: list[str] = []
    for cells in above:
        if not cells[0].startswith("#"):
            names = cells if width == 1 or any(cells[1:]) else names
            continue
        # np.savetxt writes its header as a comment.
        cells = list(filter(None, [cells[0].lstrip("# "), *cells[1:]]))
        if len(cells) == width and any(re.fullmatch(r"[a-zA-Z_]+\d+", cell) for cell in cells):
            names = cells
    if not names:
        return [""] * width
    if len(names) == width - 1 and len(set(columns[0])) == len(columns[0]):
        names = ["", *names]  # R's header has no cell for the index
    if len(names) != width:
        raise QpwmError(
            f"{path} has {len(names)} names in its header, and {width} values in a row. "
            + _COMMA_ADVICE
        )
    return [names[0] or "index", *names[1:]]


def _parse_column(path: Path, name: str, cells: dict[int, str], decimal_comma: bool) -> Column:
    """Parse the cells of one column, by line. A cell that is no number becomes its fault."""
    values = np.full(len(cells), np.nan)
    not_whole = [line for line, cell in cells.items() if not cell.lstrip("-").isdigit()]
    if 0 < len(not_whole) < len(cells) and all(_THOUSANDS.fullmatch(cells[n]) for n in not_whole):
        fault = (
            f"{path}, line {not_whole[0]}, column {name!r}: among whole numbers, "
            f"{cells[not_whole[0]]!r} may be thousands or a fraction. Save it with no thousands "
            "separator, or with another number of decimals."
        )
        return Column(name, values, fault)
    for row, (line, cell) in enumerate(cells.items()):
        try:
            values[row] = _parse_number(cell, decimal_comma)
        except ValueError:
            form = " with a decimal comma, as the others have" if decimal_comma else ""
            fault = (
                f"{path}, line {line}, column {name!r}: {cell[:40]!r} is not a number{form}. "
                "Correct it, or name the latent's columns with --columns."
            )
            return Column(name, values, fault)
    return Column(name, values)


def _parse_number(cell: str, decimal_comma: bool) -> float:
    """Parse a cell as a number, a truth value or a missing value (NaN), or raise ValueError."""
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    if "_" in cell or ("." if decimal_comma else ",") in cell:  # float() reads 1_2 as 12
        raise ValueError(cell)
    return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
