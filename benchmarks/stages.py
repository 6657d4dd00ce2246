"""The workflow's own scripts, run one by one for their time and peak resident memory."""

import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from benchmarks import ROOT
from qpwm.envs import ENVS
from qpwm.study.agent.objectives import is_supervised
from qpwm.study.config.settings import Settings, TrainingConfig, as_json

# A child inherits its parent's peak, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_ONE_CORE = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ZARR_THREADING__MAX_WORKERS")


class Usage(NamedTuple):
    """What one script used."""

    seconds: float  # with starting Python
    mib: float


class Stages:
    """One domain's training data in a folder. Call the methods in the order of the workflow."""

    def __init__(self, folder: Path, domain: str, settings: Settings) -> None:
        self.folder, self.domain, self.settings = folder, domain, settings
        self.task, self._splits = folder / "task.zarr", folder / "worlds.zarr"
        _run("compile", domain, self.task, self._splits)
        _run("replay", self.task, self.store("replay"), "train", 0, as_json(settings.replay))
        self.histories()

    def store(self, name: str) -> Path:
        """Return the path of a store, such as "profiles"."""
        return self.folder / "train" / f"{name}.zarr"

    def histories(self) -> Usage:
        stores = map(self.store, ("histories", "heldout", "origins"))
        return _run("histories", self.task, *stores, 0, as_json(self.settings.histories))

    def agent(self, steps: int) -> Usage:
        """Train a RecurrentPPO with the response loss, which needs none of the data."""
        run = "count-recall", "response", steps, 0, "--candidate", 0.003, 0.01
        return _run("agent", self.folder / "agent.parquet", *run)

    def vae(self) -> Usage:
        stores = self.store("replay"), self.store("codes")
        return _run("vae", self.task, *stores, as_json(self.settings.vae))

    def posteriors(self) -> Usage:
        """Filter the training histories, after training the VAE if the filter needs one."""
        inference = ENVS[self.domain].inference
        options = ["--particles", 0 if inference == "exact" else self.settings.beliefs.particles]
        if inference == "vae":
            self.vae()
            options += ["--codes", self.store("codes")]
        stores = self.store("histories"), self.store("posteriors")
        return _run("posteriors", self.task, *stores, "train", *options)

    def responses(self, posteriors: str = "posteriors", threads: int = 1) -> Usage:
        """Build the profiles of the store called `posteriors`."""
        stores, section = (self.store(posteriors), self.store("profiles")), self.settings.responses
        return _run(
            "responses", self.task, *stores, "train", as_json(section), "--threads", threads
        )

    def pairs(self) -> Usage:
        stores = self.store("profiles"), self.store("pairs")
        return _run("pairs", *stores, "train", self.settings.pairs.groups)

    def oracle(self) -> Usage:
        stores = self.store("heldout"), self.store("values")
        return _run("oracle", self.task, *stores, as_json(self.settings.oracle))

    def train(self, condition: str) -> Usage:
        """Train one stack of seeds, after making the pairs if the condition lacks them."""
        settings, definition = self.settings, self.settings.definitions[condition]
        if is_supervised(definition.objective) and not self.store("pairs").exists():
            self.pairs()
        config = as_json(TrainingConfig(definition, settings.model, settings.training))
        runs = [self.folder / str(seed) for seed in range(settings.compute.stack)]
        return _run("train", self.folder, condition, config, *runs, "--device", "cpu")

    def validate(self) -> Usage:
        """Play validation episodes with the first seed of the stack that was trained last."""
        settings, run = self.settings, self.folder / "0"
        arguments = as_json(settings.planner), settings.evaluation.episodes
        options = "--by", settings.selection.by, "--device", "cpu"
        return _run("validate", self._splits, run, *arguments, *options)


def _run(stage: str, *arguments: object) -> Usage:
    """Run a script of workflow/scripts on one core."""
    command = [sys.executable, ROOT / "workflow/scripts" / f"{stage}.py", *arguments]
    began, environment = perf_counter(), os.environ | dict.fromkeys(_ONE_CORE, "1")
    peak = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, *map(str, command)], env=environment
    )
    return Usage(perf_counter() - began, int(peak) / (2**20 if sys.platform == "darwin" else 2**10))
