"""Starting the real workflow, in a results folder whose name needs quoting."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FULL = bool(os.environ.get("QPWM_FULL_CHECK"))  # which ./check --full sets
RESULTS = "it's here"
SMALL = ["domains=gridworld", "conditions=[base,qp]", "coefficients=published"]


def in_full(*cases):
    """Cases of a test that only `./check --full` runs."""
    return [
        pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.full)
        for case in cases
    ]


def as_config(overrides):
    """Write settings as the KEY=VALUE words of --config."""
    return [f"{key}={json.dumps(value)}" for key, value in overrides.items()]


def command(*arguments, config=(), where=("--cores", "2")):
    """Return the command that runs the workflow at the smoke preset."""
    start = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", *where, *arguments]
    return [*start, "--config", "preset=smoke", f"results={RESULTS}", *config]


def snakemake(folder, *arguments, config=(), check=True):
    """Run the workflow in a folder, and return what it printed. With no `check`, it must fail."""
    done = subprocess.run(
        command(*arguments, config=config), cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout + done.stderr


def planned(folder, target, *config):
    """The jobs of a dry run, by the names of their benchmark files."""
    output = snakemake(folder, "-n", target, config=config)
    return set(re.findall(rf"^ +benchmark: {RESULTS}/benchmarks/(.*)\.tsv$", output, re.M))


def stages(jobs):
    """Count jobs by their stage."""
    return Counter(job.partition("/")[0] for job in jobs)


def wait_for(condition, process):
    """Wait until the condition holds, and return False if the process ends first."""
    while process.poll() is None:
        if condition():
            return True
        time.sleep(0.02)
    return False


def tables_of(folder):
    """Return the bytes of the main table's files, by their names."""
    return {p.name: p.read_bytes() for p in (folder / RESULTS / "tables").glob("main.[cmt]*")}
