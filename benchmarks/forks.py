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

import gymnasium
import numpy as np
from popgym.envs.repeat_first import RepeatFirst

import qpwm
from benchmarks.tasks import TASKS
from benchmarks.timing import Figures
from qpwm.collecting.forking import forked_play
from qpwm.collecting.forks.crew import Crew
from qpwm.collecting.forks.player import Player
from qpwm.collecting.progress import Bar
from qpwm.scoring.memory import stakes_of
from qpwm.tasks.gym.sources import make_environment

_SHORTER = 6  # times fewer steps are taken on one core, to find qpwm's own share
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
        "own share": round(_own_share(task, histories.simulator_steps // _SHORTER), 2),
        "steps": histories.simulator_steps,
        "decisions": stakes.n_decisions,
        "printing": round(scored - collected, 1),
        "MiB": peak and int(peak[1]) // 1024,
        "noise": round(score.memory, 2),
        "whole history": score._memory.why_none[:34]
        or round(stakes.whole_history[1] / score.at_stake, 2),
    }
    print(json.dumps(figures))


class _Timed(gymnasium.Wrapper):
    """Adds up the time of the simulator's own calls, outside the state that forks copy."""

    seconds = 0.0

    def step(self, action: Any) -> Any:
        began = perf_counter()
        found = self.env.step(action)
        _Timed.seconds += perf_counter() - began
        return found

    def reset(self, **given: Any) -> Any:
        began = perf_counter()
        found = self.env.reset(**given)
        _Timed.seconds += perf_counter() - began
        return found


def _own_share(task: Any, steps: int) -> float:
    """Measure the share of playing and forking on one core that is not spent in the simulator."""
    env = make_environment(task, {}) if isinstance(task, str) else task()
    crew, began = Crew(Player("timed", _Timed(env))), perf_counter()
    forked_play(crew, None, None, steps, None, 0, Bar(False))
    return 1 - _Timed.seconds / (perf_counter() - began)


if __name__ == "__main__":
    for line in run(sys.argv[1:]):
        print(*line, flush=True)
