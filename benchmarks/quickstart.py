"""A first quickstart on two cores, with its kernels to compile, beside `qpwm estimate`'s figure."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks import ROOT
from benchmarks.timing import Figures, seconds
from qpwm.parsing import read_argument
from qpwm.study.config.loading import load_settings
from qpwm.study.config.suite import METHODS
from qpwm.study.workflow.estimate import elapsed_seconds, expected_totals, planned_jobs

LOG = ROOT / "results" / "benchmarks.log"
CORES = 2
CONFIG = [f"conditions=[{','.join(METHODS)}]", "compute={device: cpu}"]


def run() -> Figures:
    layers = [read_argument(pair) for pair in CONFIG]
    settings = load_settings(*layers)
    totals, _ = expected_totals(settings, planned_jobs(settings, layers, "quickstart"))
    with TemporaryDirectory() as folder:
        took, expected = seconds(lambda: _quickstart(Path(folder))), elapsed_seconds(totals, CORES)
        yield "quickstart: seconds", took
        yield "quickstart: seconds by qpwm estimate, without compiling", expected
        yield "quickstart: estimated over timed", expected / took
        for total in (total for total in totals if total.group in ("train", "evaluate")):
            files = Path(folder, settings.results, "benchmarks", total.group).rglob("*.tsv")
            jobs = pd.concat(map(pd.read_table, files))
            yield f"its {total.group} jobs: seconds in all", float(jobs["s"].sum())
            yield f"its {total.group} jobs: seconds by qpwm estimate", total.seconds
            yield f"its {total.group} jobs: most MiB", float(jobs["max_rss"].max())


def _quickstart(folder: Path) -> None:
    """Run the quickstart in an empty folder, with an empty cache of kernels."""
    snakemake = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", f"--cores={CORES}"]
    variables = {"QPWM_CACHE": str(folder / "cache"), "PYTHONPATH": str(ROOT / "src")}
    with LOG.open("w") as log:
        subprocess.run(
            [*snakemake, "quickstart", "--config", *CONFIG],
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            check=True,
        )
