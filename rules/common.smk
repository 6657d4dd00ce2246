# Checked settings, and the paths and input functions that the rules share.

import os
import re
import sys
from pathlib import Path

from qpwm.config import load_settings
from qpwm.domains import DOMAINS
from qpwm.errors import QpwmError
from qpwm.reporting import SENSITIVITY_REPORTS, TERMINAL_REPORTS
from qpwm.study import layout
from qpwm.study.jobs import DATA_REPORTS, QUICKSTART, REPORTS
from qpwm.study.layout import as_json, report_files

try:
    settings = layout.runnable(load_settings(config), named="domains" in config)
except QpwmError as error:
    sys.exit(str(error))

# Jobs run on Snakemake's own Python even if its environment was not activated.
os.environ.update(PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
# Snakemake holds the numerical libraries to each job's threads, but not Zarr.
os.environ.update(ZARR_THREADING__MAX_WORKERS="1")
# glibc would otherwise hand every large temporary back to the system, and fault it in again.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))

RESULTS = Path(settings.results).expanduser().as_posix()
DATA = f"{RESULTS}/data/{{domain}}"
RUN = "{series}/{domain}/{condition}/{coefficient}"
SCRIPTS = Path(workflow.basedir, "workflow", "scripts")
ENVIRONMENT = f"{workflow.basedir}/envs/qpwm.yaml"


wildcard_constraints:
    series=rf"{layout.TERMINAL}|kl-[^/]+",
    domain="|".join(map(re.escape, DOMAINS)),
    condition="|".join(map(re.escape, settings.definitions)),
    coefficient=r"\d[\d.e+-]*",
    seed=r"\d+",
    part="train|validation|heldout",


# Snakemake reruns a job when a param changes, unless that param is a function of the job's inputs,
# outputs or threads. These five use that: moving the checkout or changing `compute` reruns nothing.
def script(name):
    return lambda wildcards, output: str(SCRIPTS / f"{name}.py")


def first_output(wildcards, output):
    return output[0]


def data_folder(wildcards, input):
    return str(Path(input[0]).parent)


def device_options(wildcards, threads):
    return f"--device {settings.compute.device} --threads {threads}"


def training_options(wildcards, threads):
    seconds = settings.compute.checkpoint_seconds
    return f"{device_options(wildcards, threads)} --checkpoint-seconds {seconds}"


def rule_name(scope, target):
    return "_".join(Path(scope, target).parts)


def log_of(job):
    return f"{RESULTS}/logs/{job}.log"


def benchmark_of(job):
    return f"{RESULTS}/benchmarks/{job}.tsv"


def recipe_of(wildcards):
    run = wildcards.series, wildcards.condition, float(wildcards.coefficient)
    return as_json(layout.recipe(settings, *run))


def particles_of(wildcards):
    return 0 if DOMAINS[wildcards.domain].inference == "exact" else settings.beliefs.particles


def codes_of(domain):
    return [f"{RESULTS}/data/{domain}/codes.zarr"] if DOMAINS[domain].inference == "vae" else []


def splits_of(wildcards):
    terminal = wildcards.series == layout.TERMINAL
    return f"--curves {settings.evaluation.curves}" if terminal else "--tuning"


def supervision_of(wildcards):
    """A condition with no objective waits for no responses."""
    if settings.definitions[wildcards.condition].objective is None:
        return []
    names = "histories", "posteriors", "profiles", "pairs"
    return [f"{RESULTS}/data/{wildcards.domain}/train/{name}.zarr" for name in names]


def run_files(runs, names=("episodes", "diagnostics", "geometry", "losses")):
    return [
        f"{RESULTS}/{layout.folder(settings, r)}/{name}.parquet" for r in runs for name in names
    ]


def yardstick_files(runs):
    cells = dict.fromkeys((run.domain, run.seed) for run in runs if run.series == layout.TERMINAL)
    return [f"{RESULTS}/yardsticks/{domain}/{seed}/yardsticks.parquet" for domain, seed in cells]
