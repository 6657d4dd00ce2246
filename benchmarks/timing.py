"""Time a piece of work, alone or beside others, and keep what a benchmark measures."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

Figures = Iterator[tuple[str, object]]  # what a benchmark yields: a label and its value


def append_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    """Add rows to a CSV file, with a header if it is new."""
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerows(rows)


def seconds(work: Callable[[], object], clock: Callable[[], float] = perf_counter) -> float:
    """Call `work` once, and return how long it took."""
    began = clock()
    work()
    return clock() - began


def side_by_side(
    *works: Callable[[], object],
    budget: float,
    rounds: int = 3,
    clock: Callable[[], float] = perf_counter,
) -> list[float]:
    """Return the mean seconds that each work takes, over at least `rounds` and `budget` seconds.

    They take turns, so that a change in the machine's load hits all.
    """
    times: list[list[float]] = []
    while len(times) < rounds or sum(map(sum, times)) < budget:
        times.append([seconds(work, clock) for work in works])
    return [sum(column) / len(times) for column in zip(*times, strict=True)]
