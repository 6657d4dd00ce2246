"""The workflow's jobs in this process. Snakemake plans them, and their scripts share one import.

A smoke job spends seconds on imports and a fraction of one on work. test_workflow.py shows that
this gives the tables of the real workflow, and `./check --full` runs that in its place.
"""

import re
import runpy
import shlex
import signal
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from graphlib import TopologicalSorter
from itertools import takewhile
from pathlib import Path
from time import perf_counter

import torch
from typer.main import get_command

from qpwm.cli import new_app
from qpwm.storage.files import forget_inputs
from tests.running import FULL, ROOT, snakemake


def stage(name, *arguments):
    """Run a script of workflow/scripts. Its errors are raised, where the real one would exit."""
    (app := new_app()).command()(runpy.run_path(ROOT / f"workflow/scripts/{name}.py")["main"])
    forget_inputs()
    with _settings_restored():
        get_command(app).main(list(map(str, arguments)), standalone_mode=False)


def in_process(folder, *arguments, config=()):
    """Run a target's jobs, write logs and benchmarks as Snakemake would, and return the logs."""
    plan = snakemake(folder, "-n", "-p", *arguments, config=config)
    blocks = re.split(r"^ *(?:local)?(?:rule|checkpoint) \w+:$", plan, flags=re.M)[1:]
    fields = r"^ *(input|output|log|benchmark|threads|Shell command): (.*)$"
    jobs = [dict(re.findall(fields, block, re.M)) for block in blocks]
    jobs = [job for job in jobs if "log" in job]
    maker = {file: i for i, job in enumerate(jobs) for file in job["output"].split(", ")}
    needs = {
        i: [maker[file] for file in job.get("input", "").split(", ") if file in maker]
        for i, job in enumerate(jobs)
    }
    with chdir(folder):
        return "".join(_run(jobs[i]) for i in TopologicalSorter(needs).static_order())


run_workflow = snakemake if FULL else in_process


def _run(job):
    """Run one job of a dry run's listing, and return its log."""
    words = shlex.split(job["Shell command"])
    script, *arguments = takewhile(
        lambda word: word not in (">", "2>&1"), words[words.index("python") + 1 :]
    )
    log, benchmark = Path(job["log"]), Path(job["benchmark"])
    for path in (log, benchmark):
        path.parent.mkdir(parents=True, exist_ok=True)
    began = perf_counter()
    with log.open("w") as file, redirect_stdout(file), redirect_stderr(file):
        stage(Path(script).stem, *arguments)
    benchmark.write_text(f"s\tthreads\n{perf_counter() - began}\t{job.get('threads', 1)}\n")
    return log.read_text()


@contextmanager
def _settings_restored():
    """Undo what a script changes of its process: signal handlers, and torch's denormals."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        for number, handler in handlers.items():
            signal.signal(number, handler)
