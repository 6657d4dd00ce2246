"""The columns of a user's file, and the notation that names several: z0..z3,code or z*."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from qpwm.errors import QpwmError

_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)", re.S)


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a user's file, with a value for each history."""

    name: str  # its place, from 1, if the file gives it none
    values: np.ndarray  # [H]
    fault: str = ""  # why it is not [H] numbers, which matters only if it is used
    array: str | None = None  # the array, or the column of lists, that it is part of

    @cached_property
    def whole(self) -> bool:
        """Whether it holds only whole numbers, apart from any that are missing."""
        return not self.fault and np.array_equal(self.values, self.values.round(), equal_nan=True)


def _stem(name: str) -> tuple[str, int]:
    """Split a name at its last number: z12 gives ("z#", 12). Without one, the number is 0."""
    found = _NUMBERED.fullmatch(name)
    return (f"{found[1]}#{found[3]}", int(found[2])) if found else (name, 0)


def listed(columns: Iterable[Column]) -> str:
    """Write columns' names in the notation that `select` reads, with runs as in z0..z3."""

    def run_of(placed: tuple[int, Column]) -> tuple[str, int]:
        """Give the same key to neighbours whose numbers rise with their places."""
        place, column = placed
        family, number = _stem(column.name)
        return family, number - place

    words = []
    for _, run in groupby(enumerate(columns), run_of):
        names = [column.name for _, column in run]
        words += [f"{names[0]}..{names[-1]}"] if len(names) > 2 else names
    return ",".join(words)


def select(path: Path, table: list[Column], words: str) -> list[Column]:
    """Return the columns that `words` names, as in z0..z3,code: once each, in file order."""
    chosen = set()
    for word in map(str.strip, words.split(",")):
        if not (found := _matching(table, word)):
            raise QpwmError(f"{path} has no column {word!r}. It has {listed(table):.300}.")
        chosen.update(found)
    return [column for column in table if column in chosen]


def _matching(table: list[Column], word: str) -> list[Column]:
    """Find the columns that one word names: a column, an array, a range or a pattern with *."""
    if exact := [column for column in table if word and word in (column.name, column.array)]:
        return exact
    if ".." not in word:
        pattern = re.compile(".*".join(map(re.escape, word.split("*"))), re.S)
        return [column for column in table if pattern.fullmatch(column.name)]
    # By number and not by place, since sorting puts z10 between z1 and z2.
    (family, low), (last_family, high) = (_stem(end.strip()) for end in word.split("..", 1))
    numbers = {c: _stem(c.name)[1] for c in table if _stem(c.name)[0] == family == last_family}
    found = [column for column, number in numbers.items() if low <= number <= high]
    return found if len({numbers[column] for column in found}) == high - low + 1 else []
