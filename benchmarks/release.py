"""The `laptop` update beside the released commit's, each in its own process, taking turns."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks import ROOT
from benchmarks.timing import Figures
from qpwm.study.config.suite import METHODS

RELEASED = "d6f55e8"
ROUNDS, TURN = 4, 8  # updates in a turn, since each side evicts the other's caches

_OURS = """
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import TrainingConfig
from qpwm.envs import load_domain
from tests.data import training_data
task = load_domain(sys.argv[1]).compile_task()
"""
_THEIRS = """
from qpwm.study.config import load_settings
from qpwm.domains import load_domain
from qpwm.settings import Recipe as TrainingConfig
from qpwm.simulation.compiler import compile_task
from qpwm.study.data import training_data
task = compile_task(load_domain(sys.argv[1]))
"""
_WORKER = """
import functools, sys, time
{}
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.training.trainer import Trainer
s = load_settings(dict(preset="laptop"))
data, device = training_data(task, s)[:2], use_device("cpu", 1)
@functools.lru_cache(1)
def trainer_of(method, stack):
    config = TrainingConfig(s.definitions[method], s.model, s.training)
    return Trainer(config, range(int(stack)), *data, device)
for line in sys.stdin:
    *which, count = line.split()
    trainer, began = trainer_of(*which), time.perf_counter()
    for _ in range(int(count)):
        trainer.update()
    print(time.perf_counter() - began, flush=True)
"""


@contextmanager
def checkouts() -> Iterator[dict[str, Path]]:
    """The released source, and this. Both run on the packages that are installed."""
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASED], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        # Hides today's plugin, which Snakemake would load, and which needs today's qpwm.
        Path(folder, "src", "snakemake_logger_plugin_qpwm.py").touch()
        for root in folder, ROOT:
            subprocess.run([sys.executable, "-m", "compileall", "-q", f"{root}/src"], check=True)
        yield {"released": Path(folder), "now": ROOT}


def inside(root: Path, **variables: str) -> dict:
    """Arguments for a subprocess."""
    return {"cwd": root, "env": os.environ | {"PYTHONPATH": str(root / "src"), **variables}}


def run() -> Figures:
    with checkouts() as roots:
        for task in "gridworld", "miniworld":
            with ExitStack() as stack:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                workers = [
                    stack.enter_context(
                        subprocess.Popen(
                            [sys.executable, "-c", _WORKER.format(imports), task],
                            **pipes,
                            **inside(root),
                        )
                    )
                    for root, imports in zip(roots.values(), (_THEIRS, _OURS), strict=True)
                ]
                for n_seeds in 1, 3:
                    yield from _compare(workers, f"{task}, {n_seeds} stacked", n_seeds)


def _compare(workers: list[subprocess.Popen], label: str, n_seeds: int) -> Figures:
    def turn(worker: subprocess.Popen, method: str) -> float:
        print(method, n_seeds, TURN, file=worker.stdin, flush=True)
        return float(worker.stdout.readline()) / TURN / n_seeds

    ratios = []
    for method in METHODS:
        _, *times = ([turn(worker, method) for worker in workers] for _ in range(1 + ROUNDS))
        theirs, ours = (1e3 * sum(column) / ROUNDS for column in zip(*times, strict=True))
        ratios.append(theirs / ours)
        yield f"{label}, {method}: ms per update, released", theirs
        yield f"{label}, {method}: ms per update, now", ours
    yield f"{label}: geometric mean of the ratios", geometric_mean(ratios)
