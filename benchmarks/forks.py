"""Forks alone at their default sizes, on all cores: each task in a new process, with no cache.

`python -m benchmarks.forks NAME ...` runs some of the tasks.
"""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from popgym.envs.repeat_first import RepeatFirst

import qpwm
from benchmarks.tasks import TASKS
from benchmarks.timing import Figures
from qpwm.collecting.forks.actors import random_actions
from qpwm.collecting.forks.player import Player
from qpwm.scoring.memory import stakes_of
from qpwm.tasks.gym.sources import make_environment

_BARE_SECONDS = 0.5
# RepeatFirstEasy with one thing ten times as large: the task, its count, and the latent's size.
SCALED: dict[str, tuple[Any, int | None, int]] = {
    "10 x histories": (TASKS["RepeatFirstEasy"], 20_000, 64),
    "10 x length": (partial(RepeatFirst, num_decks=10), None, 64),
    "10 x latent": (TASKS["RepeatFirstEasy"], None, 640),
}


def run(names: list[str] | None = None) -> Figures:
    for name in names or [*TASKS, *SCALED]:
        code = f"from benchmarks.forks import measure; measure({name!r})"
        command = [sys.executable, "-Wignore", "-c", code]
        printed = subprocess.run(command, capture_output=True, text=True)
        yield name, (printed.stderr if printed.returncode else printed.stdout).splitlines()[-1]


def measure(name: str) -> None:
    """Collect one task, score noise on it, and print the figures as JSON."""
    task, count, size = SCALED.get(name) or (TASKS[name], None, 64)
    collect = qpwm.collect  # its import is not timed
    began = perf_counter()
    histories = collect(task, count, beliefs=False, cache=False, progress=False)
    collected = perf_counter()
    score = qpwm.score(np.random.default_rng(0).normal(size=(len(histories), size)), histories)
    str(score)
    scored, stakes = perf_counter(), stakes_of(histories, len(histories))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    figures = {
        "seconds": round(collected - began, 1),
        "bare seconds on one core": round(histories.simulator_steps * _step_seconds(task), 1),
        "steps": histories.simulator_steps,
        "decisions": stakes.n_decisions,
        "printing": round(scored - collected, 1),
        "MiB": peak and int(peak[1]) // 1024,
        "noise": round(score.memory, 2),
        "whole history": score._memory.why_none[:24]
        or round(stakes.whole_history[1] / score.at_stake, 2),
    }
    print(json.dumps(figures))


def _step_seconds(task: Any) -> float:
    """Time a step of random play in a bare loop, with the resets that it needs."""
    env = make_environment(task, {}) if isinstance(task, str) else task()
    actions = Player("bare", env).actions
    planned = list(map(actions.native, random_actions(actions, np.random.default_rng(0), 1000)))
    env.reset(seed=0)
    steps, began = 0, perf_counter()
    while perf_counter() - began < _BARE_SECONDS:
        _, _, terminated, truncated, _ = env.step(planned[(steps := steps + 1) % 1000])
        if terminated or truncated:
            env.reset(seed=steps)
    return (perf_counter() - began) / steps


if __name__ == "__main__":
    for line in run(sys.argv[1:]):
        print(*line, flush=True)
