"""Timing and peak memory."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from time import perf_counter

from benchmarks import ROOT

Figures = Iterator[tuple[str, object]]

# A child inherits its parent's peak, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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


def stage_peak_mib(stage: str, *arguments: object) -> float:
    """The peak resident memory of one of the workflow's scripts."""
    command = [sys.executable, ROOT / "workflow/scripts" / f"{stage}.py", *arguments]
    output = subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)])
    return int(output) / (2**20 if sys.platform == "darwin" else 2**10)
