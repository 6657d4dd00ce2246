"""Measure the rates behind `qpwm estimate` and a cluster's requests, and write `costs.csv`.

Each rate is measured by one real job. What the job used, less what the rates before it account
for, is divided by the job's count of that work. Seconds are CPU seconds on one core.
"""

import csv
import resource
import time
from collections.abc import Callable
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.stages import Stages, Usage
from benchmarks.timing import Figures
from qpwm.caches import cache_folder
from qpwm.storage.files import write_text
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import Settings
from qpwm.study.workflow.costs import PROBE, TABLE, Cost, price
from qpwm.study.workflow.estimate import probe_seconds
from qpwm.study.workflow.work import work_of

UNITS = {
    PROBE: "one pass of the small recurrence by which another machine is compared with this one",
    "jobs": "starting Python and qpwm, and writing small files",
    "imports": "importing a stage's libraries: torch for the time, scikit-learn for the memory",
    "torch": "what torch and the kernels add to that",
    "VAE frames": "a frame in one epoch",
    "particles": "a particle of one history",
    "finite rollouts": "a rollout of all the tests from one history of a finite task",
    "continuous rollouts": "the same in a continuous task, whose returns are all saved",
    "loaded profiles": "a finite task's profile, while pairs are made from it",
    "loaded returns": "the returns of one continuous rollout, while pairs are made from them",
    "oracle returns": "a return of one state, mass and iteration",
    "weight steps": "a weight at one step of one episode of an update",
    "PyTorch weight steps": "what that adds in plain PyTorch, without the fused update",
    "auxiliary steps": "a latent dimension at one step of one history of an auxiliary batch",
    "image steps": "a hidden unit that encodes and decodes one image of an update",
    "convolved frames": "an image of an update, through the convolutional encoder",
    "decoded pairs": "a latent dimension of one pair of histories in an update of MD",
    "compared returns": "a rollout of one pair of histories whose test distance is computed",
    "predicted returns": "a sample that TR predicts for one history of an update",
    "imagined steps": "a latent dimension at one step of one plan",
    "agent steps": "a step of the simulator in a training of RecurrentPPO",
    "weights held": "a weight of one snapshot in memory",
    "weights saved": "a weight of one snapshot on disk",
    "latents held": "a latent dimension at one step of one seed's batch, in plain PyTorch",
    "returns held": "a sample that TR predicts for one history of one seed's batch",
}

# Less data than a study has, so that the jobs which only prepare a measurement are quick.
_SMALL = {"replay.fraction": 0.05, "histories.train": 1000, "histories.heldout": 500, "shards": 1}


class Row(NamedTuple):
    """A line of the table."""

    resource: str
    count: str
    rate: float
    unit: str
    measured_by: str  # a job


class Table:
    """The rows that have been measured so far."""

    def __init__(self) -> None:
        self.rows = [Row("seconds", PROBE, probe_seconds(), UNITS[PROBE], "")]

    def measure(self, stages: Stages, job: str, run: Callable[[], Usage], **counts: str) -> None:
        """Run a job. For each resource in `counts`, add the rate of the count that it names."""
        used, work = _cost_of(run, stages.folder), work_of(stages.settings, job)
        for name, count in counts.items():
            known = {row.count: row.rate for row in self.rows if row.resource == name}
            left = getattr(used, name) - price(work, known)
            if left <= 0:
                raise RuntimeError(f"{job} left no {name} to '{count}'. Is the machine busy?")
            self.rows.append(Row(name, count, left / work[count], UNITS[count], job))

    def train(
        self, stages: Stages, condition: str, preset: str, sizes: dict[str, Any], **counts: str
    ) -> None:
        """Measure a training job at a preset, with one seed unless `sizes` has a stack."""
        stages.settings = _settings(preset, {"compute.stack": 1} | sizes)
        stack = "_".join(map(str, range(stages.settings.compute.stack)))
        job = f"train/runs/{stages.domain}/{condition}/1/{stack}"
        self.measure(stages, job, lambda: stages.train(condition), **counts)

    def save(self) -> None:
        """Replace the package's table."""
        writer = csv.writer(text := StringIO(), lineterminator="\n")
        writer.writerow(Row._fields)
        for row in sorted(self.rows, key=lambda row: Cost._fields.index(row.resource)):
            writer.writerow(row._replace(rate=float(f"{row.rate:.3g}")))
        write_text(TABLE, text.getvalue())


def run() -> Figures:
    table = Table()
    with TemporaryDirectory() as folder:
        gridworld = Stages(Path(folder, "gridworld"), "gridworld", _settings("laptop", {}))
        _measure_learning(table, gridworld)
        _measure_images(table, Path(folder, "images"))
        _measure_finite_tests(table, Path(folder, "finite"))
        _measure_large_batches(table, gridworld)
        _measure_continuous(table, Path(folder, "continuous"))
    table.save()
    for row in table.rows:
        yield f"{row.count}: {row.resource} each", f"{row.rate:.3g}"
    yield "written to", str(TABLE)


def _measure_learning(table: Table, stages: Stages) -> None:
    """Measure the start-up, and then training and planning as the quickstart does them."""
    job = "histories/gridworld"
    table.measure(stages, job, stages.histories, seconds="jobs", memory_mb="jobs", disk_mb="jobs")
    stages.posteriors()
    stages.responses()
    table.measure(stages, "pairs/gridworld/train", stages.pairs, memory_mb="imports")
    table.train(stages, "base", "smoke", {}, seconds="imports", memory_mb="torch")
    table.train(stages, "base", "laptop", {"training.updates": 1000}, seconds="weight steps")
    table.train(stages, "qp", "laptop", {}, seconds="auxiliary steps")
    job = "evaluate/sweep/gridworld/qp/1/0"
    table.measure(stages, job, stages.validate, seconds="imagined steps")
    sizes = {"training.updates": 150}
    table.train(stages, "tdmpc-value", "laptop", sizes, seconds="PyTorch weight steps")
    job = "agents/count-recall/200000/response/0"
    table.measure(stages, job, lambda: stages.agent(200_000), seconds="agent steps")


def _measure_images(table: Table, folder: Path) -> None:
    """Measure what images add. Their models are large enough to show what a weight takes."""
    settings = _settings("laptop", {"vae": {"frames": 20_000, "epochs": 4}})
    stages = Stages(folder, "visual-gridworld", settings)
    table.measure(stages, "vae/visual-gridworld", stages.vae, seconds="VAE frames")
    table.train(stages, "base", "laptop", {"training.updates": 600}, seconds="image steps")
    sizes = {"training": {"updates": 10, "batch": 1}, "compute.stack": 2}
    table.train(stages, "base", "paper", sizes, memory_mb="weights held", disk_mb="weights saved")
    sizes = {"training.updates": 200}
    table.train(stages, "base-conv", "laptop", sizes, seconds="convolved frames")


def _measure_finite_tests(table: Table, folder: Path) -> None:
    """Measure beliefs, responses and pairs in MiniGrid, which has a particle filter."""
    stages = Stages(folder, "minigrid", _settings("laptop", {"histories.train": 10_000}))
    table.measure(stages, "posteriors/minigrid/train", stages.posteriors, seconds="particles")
    table.measure(stages, "responses/minigrid/train", stages.responses, seconds="finite rollouts")
    table.measure(stages, "pairs/minigrid/train", stages.pairs, memory_mb="loaded profiles")


def _measure_large_batches(table: Table, stages: Stages) -> None:
    """Measure what matters only at the paper's size: a batch's memory, and MD's pairs."""
    sizes = {"training": {"updates": 2, "snapshots": 1}, "compute.stack": 2}
    table.train(stages, "tdmpc-qp", "paper", sizes, memory_mb="latents held")
    table.train(stages, "md", "paper", {"training.updates": 10}, seconds="decoded pairs")


def _measure_continuous(table: Table, folder: Path) -> None:
    """Measure what sampled returns add, in CartPole. A tiny model leaves the time to them."""
    sizes = {"histories.train": 6000, "responses.rollouts": 100, "oracle.iterations": 5}
    stages = Stages(folder, "cartpole", _settings("laptop", sizes))
    stages.posteriors()
    job, count = "responses/cartpole/train", "continuous rollouts"
    table.measure(stages, job, stages.responses, seconds=count, disk_mb=count)
    table.measure(stages, "pairs/cartpole/train", stages.pairs, memory_mb="loaded returns")
    table.measure(stages, "oracle/cartpole", stages.oracle, seconds="oracle returns")
    sizes["training"] = {"updates": 15, "auxiliary_batch": 1024}
    table.train(stages, "qp", "smoke", sizes, seconds="compared returns")
    sizes["training"] = {"updates": 2, "auxiliary_batch": 256, "return_samples": 1000}
    table.train(stages, "tr", "smoke", sizes, seconds="predicted returns", memory_mb="returns held")


def _settings(preset: str, sizes: dict[str, Any]) -> Settings:
    return load_settings({"preset": preset}, _SMALL, sizes)


def _cost_of(run: Callable[[], Usage], folder: Path) -> Cost:
    """Return what a job uses. If it had kernels to compile, that is what a second run uses."""
    for _ in range(2):
        kernels, began, before = _compiled_kernels(), time.time(), _children_seconds()
        megabytes = run().mib * 2**20 / 1e6
        seconds = _children_seconds() - before
        if _compiled_kernels() == kernels:
            break
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    written = sum(file.st_size for file in files if file.st_mtime >= began)
    return Cost(seconds, megabytes, written / 1e6)


def _compiled_kernels() -> set[Path]:
    return set(cache_folder().glob("kernels/**/*.nbc"))


def _children_seconds() -> float:
    """Return the CPU time of all the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
