"""Our update beside the same one in JAX, under `torch.compile` and in TorchRL, on one core.

A ratio is the peer's time over ours, so we lose where it is below 1. Compiling is reported apart.
Both compilers cache to disk, so it is much shorter in a second run.
"""

import gc
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.metadata import version
from math import isclose
from shutil import which
from statistics import geometric_mean
from time import perf_counter

import torch
from platformdirs import user_cache_path

from benchmarks.timing import Figures, side_by_side
from qpwm.envs import load_domain
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.config.suite import METHODS
from tests.data import training_data

PEERS = {"JAX": "jax_scan", "torch.compile": "compiled", "TorchRL": "torch_rl"}
ROUNDS, TURN = 4, 5  # several updates in a turn, since each side evicts the others' caches
CHECKED = 3  # updates whose losses must be ours


def run() -> Figures:
    """Time our update beside that of each peer that is installed, on two tasks."""
    with _one_core():
        peers = {}
        for name, module in PEERS.items():
            if name == "torch.compile" and not which("c++"):
                yield name, "not run: needs a C++ compiler"
                continue
            try:
                peers[name] = import_module(f"benchmarks.peers.{module}").updater
            except ModuleNotFoundError as error:
                yield name, f"not run: needs {error.name}: pip install '.[benchmark]'"
            else:
                yield name, version(name.lower().removesuffix(".compile"))
        for task in ("gridworld", "miniworld"):
            data = training_data(load_domain(task).compile_task(), load_settings())[:2]
            yield from _methods(peers, data, task)
            if task == "gridworld":
                yield from _compare(peers, data, task, "paper", "base")


@contextmanager
def _one_core() -> Iterator[None]:
    """Keep this process, and JAX's threads, on one core.

    JAX reads the variables as it starts, and the threads that it starts inherit the affinity.
    """
    settings = {
        "JAX_PLATFORMS": "cpu",
        "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
        "PJRT_NPROC": "1",
        "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",
        "JAX_COMPILATION_CACHE_DIR": str(user_cache_path("qpwm-benchmarks") / "jax"),
    }
    for name, value in settings.items():
        os.environ.setdefault(name, value)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if cores:
        os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        if cores:
            os.sched_setaffinity(0, cores)


def _methods(peers: dict[str, Callable], data: tuple, task: str) -> Figures:
    """Compare with the peers on every method at `laptop` size, and summarise the ratios."""
    ratios = []
    for method in METHODS:
        ratios.append((yield from _compare(peers, data, task, "laptop", method)))
    for name in peers:
        label = "base: ratio" if name == "TorchRL" else "geometric mean of the ratios"
        yield f"{task} laptop {label}, {name}", geometric_mean(r[name] for r in ratios if name in r)
    if all(ratios):
        fastest = geometric_mean(min(r.values()) for r in ratios)
        yield f"{task} laptop geometric mean of the ratios, fastest peer", fastest


def _compare(
    peers: dict[str, Callable], data: tuple, task: str, preset: str, method: str
) -> Generator[tuple[str, float], None, dict[str, float]]:
    """Time one method's update in our code and in each peer, and return each peer's ratio.

    The timed updates are run once before, to compile every shape and to check the peers' losses.
    """
    settings, label = load_settings({"preset": preset}), f"{task} {preset} {method}"
    config = TrainingConfig(settings.definitions[method], settings.model, settings.training)
    names = [name for name in peers if name != "TorchRL" or method == "base"]

    def from_the_start() -> dict[str, Callable]:
        """Make every side's update function anew, from the same initial weights."""
        trainer = Trainer(config, [0], *data, torch.device("cpu"))
        theirs = {name: peers[name](trainer, *data) for name in names}
        return {"ours": lambda: trainer.update()[0, 0].item(), **theirs}

    losses, first = {}, {}
    for name, update in from_the_start().items():
        began = perf_counter()
        losses[name] = _repeat(update, ROUNDS * TURN)[:CHECKED]
        first[name] = perf_counter() - began
        same = all(map(partial(isclose, rel_tol=1e-3), losses[name], losses["ours"]))
        assert same or name == "TorchRL", f"{label}: {name}'s losses are not ours: {losses}"

    turns = {name: partial(_repeat, update, TURN) for name, update in from_the_start().items()}
    gc.collect()  # what the compilers left, which would otherwise be charged to some update
    times = dict(zip(turns, side_by_side(*turns.values(), budget=0, rounds=ROUNDS), strict=True))
    for name, time in times.items():
        yield f"{label}: ms per update, {name}", 1e3 * time / TURN
        if name not in ("ours", "TorchRL"):
            yield f"{label}: seconds compiling, {name}", max(first[name] - ROUNDS * time, 0.0)
    return {name: times[name] / times["ours"] for name in names}


def _repeat(update: Callable[[], float], n: int) -> list[float]:
    """Make `n` updates, and return their losses."""
    return [update() for _ in range(n)]
