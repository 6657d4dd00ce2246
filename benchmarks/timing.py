"""Timing."""

from collections.abc import Callable, Iterator
from time import perf_counter

Figures = Iterator[tuple[str, object]]


def seconds(work: Callable[[], object]) -> float:
    began = perf_counter()
    work()
    return perf_counter() - began


def side_by_side(*works: Callable[[], object], budget: float, rounds: int = 3) -> list[float]:
    """Each one's mean seconds. They take turns, so that a change in the machine's load hits all."""
    times: list[list[float]] = []
    while len(times) < rounds or sum(map(sum, times)) < budget:
        times.append([seconds(work) for work in works])
    return [sum(column) / len(times) for column in zip(*times, strict=True)]
