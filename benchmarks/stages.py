"""The workflow's own scripts, run one by one for their time and peak resident memory."""

import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from benchmarks import ROOT
from qpwm.envs import ENVS
from qpwm.study.config.settings import Settings, TrainingConfig, as_json

# A child inherits its parent's peak, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_ONE_CORE = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ZARR_THREADING__MAX_WORKERS")


class Usage(NamedTuple):
    seconds: float  # with starting Python
    mib: float


class Stages:
    """One domain's training data in a folder. Call the methods in the order of the workflow."""

    def __init__(self, folder: Path, domain: str, settings: Settings) -> None:
        self.folder, self.settings, self.task = folder, settings, folder / "task.zarr"
        self._inference = ENVS[domain].inference
        _run("compile", domain, self.task, folder / "worlds.zarr")
        _run("replay", self.task, self.store("replay"), "train", 0, as_json(settings.replay))
        histories = map(self.store, ("histories", "heldout", "origins"))
        _run("histories", self.task, *histories, 0, as_json(settings.histories))

    def store(self, name: str) -> Path:
        return self.folder / "train" / f"{name}.zarr"

    def posteriors(self) -> Usage:
        options = [f"--particles={self.settings.beliefs.particles}"] * (self._inference != "exact")
        if self._inference == "vae":
            codes = self.store("codes")
            _run("vae", self.task, self.store("replay"), codes, as_json(self.settings.vae))
            options.append(f"--codes={codes}")
        stores = self.store("histories"), self.store("posteriors")
        return _run("posteriors", self.task, *stores, "train", *options)

    def responses(self, posteriors: str = "posteriors", threads: int = 1) -> Usage:
        stores, section = (self.store(posteriors), self.store("profiles")), self.settings.responses
        return _run(
            "responses", self.task, *stores, "train", as_json(section), "--threads", threads
        )

    def train(self, condition: str) -> Usage:
        s = self.settings
        _run("pairs", self.store("profiles"), self.store("pairs"), "train", s.pairs.groups)
        config = as_json(TrainingConfig(s.definitions[condition], s.model, s.training))
        runs = [self.folder / str(seed) for seed in range(s.compute.stack)]
        return _run("train", self.folder, condition, config, *runs, "--device", "cpu")


def _run(stage: str, *arguments: object) -> Usage:
    command = [sys.executable, ROOT / "workflow/scripts" / f"{stage}.py", *arguments]
    began, environment = perf_counter(), os.environ | dict.fromkeys(_ONE_CORE, "1")
    peak = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, *map(str, command)], env=environment
    )
    return Usage(perf_counter() - began, int(peak) / (2**20 if sys.platform == "darwin" else 2**10))
