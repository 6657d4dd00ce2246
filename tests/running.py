"""Starting the real workflow, in a results folder whose name needs quoting."""

import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
RESULTS = "it's here"
SMALL = ["domains=gridworld", "conditions=[base,qp]", "coefficients=published"]


def command(*arguments, config=(), where=("--cores", "2")):
    start = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", *where, *arguments]
    return [*start, "--config", "preset=smoke", f"results={RESULTS}", *config]


def snakemake(folder, *arguments, config=(), check=True):
    done = subprocess.run(
        command(*arguments, config=config), cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout + done.stderr


def planned(folder, target, *config):
    """The jobs of a dry run, by the names of their benchmark files."""
    output = snakemake(folder, "-n", target, config=config)
    return set(re.findall(rf"^ +benchmark: {RESULTS}/benchmarks/(.*)\.tsv$", output, re.M))


def wait_for(condition, process):
    """False if the process ends first."""
    while process.poll() is None:
        if condition():
            return True
        time.sleep(0.02)
    return False


def tables_of(folder):
    return {p.name: p.read_bytes() for p in (folder / RESULTS / "tables").glob("main.[cmt]*")}
