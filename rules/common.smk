# Checked settings, and the paths that the rules share.

import os
import re
import sys
from pathlib import Path

from qpwm.envs import ENVS, codes, fits_oracle
from qpwm.errors import QpwmError
from qpwm.parsing import read_argument, read_yaml
from qpwm.plugins import files_of
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import as_json
from qpwm.study.storage.study import load_stacks
from qpwm.study.workflow import ALLOCATOR, layout, targets
from qpwm.study.workflow.costs import Request, request, uses_gpu
from qpwm.study.workflow.selections import chosen_coefficient, trained_as_selected

try:
    # Read again, since Snakemake's own reader lets a repeated key pass and takes 1.10 for 1.1.
    settings = load_settings(
        *(read_yaml(Path(file)) for file in workflow.overwrite_configfiles),
        *map(read_argument, workflow.config_settings.config_args or []),
    )
    settings = layout.runnable(settings, named="domains" in config)
    ALL_TARGETS = targets.in_all(settings)
    FOLDER = Path(settings.results).expanduser()
    EARLIER_STACKS = load_stacks(FOLDER, settings.compute.stack)
except (OSError, QpwmError) as error:
    sys.exit(str(error))

# Jobs run on Snakemake's own Python even if its environment was not activated.
os.environ.update(PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
# Snakemake holds the numerical libraries to each job's threads, but not Zarr.
os.environ.update(ZARR_THREADING__MAX_WORKERS="1")
os.environ.update(ALLOCATOR | os.environ)

RESULTS = FOLDER.as_posix()
DATA = f"{RESULTS}/data/{{domain}}"
DOMAINS = [*ENVS, *settings.tasks]
RUN = "{series}/{domain}/{condition}/{coefficient}"
SCRIPTS = Path(workflow.basedir, "workflow", "scripts")
STACKS = layout.stacks(settings, EARLIER_STACKS)
ENVIRONMENT = f"{workflow.basedir}/envs/qpwm.yaml"


def one_of(names):
    """Return a pattern that matches any of the names. With no names it matches nothing."""
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    series=rf"{layout.TERMINAL}|{layout.SWEEP}|kl-[^/]+",
    domain=one_of(DOMAINS),
    condition=one_of(settings.definitions),
    coefficient=rf"{layout.SELECTED}|\d[\d.e+-]*",
    seed=r"\d+",
    round=r"\d+",
    part="train|validation|heldout",


def script(name):
    """Return the path of a script in workflow/scripts."""
    return str(SCRIPTS / f"{name}.py")


def data_folder(wildcards, input):
    """Return a domain's data folder, for a rule whose first input is that domain's task."""
    return str(Path(input[0]).parent)


def asks(job):
    """Return what a rule asks of a cluster. `job` is the name of its log, with its wildcards."""

    def resource(name):
        return lambda w, attempt: getattr(request(settings, job.format(**w), attempt), name)

    return {name: resource(name) for name in Request._fields}


def log_of(job):
    """Return the path of a job's log."""
    return f"{RESULTS}/logs/{job}.log"


def benchmark_of(job):
    """Return the path of the file in which Snakemake records a job's time and memory."""
    return f"{RESULTS}/benchmarks/{job}.tsv"


def store_files(domain, stores):
    """Return the paths of a domain's stores, which are named as in "train/replay"."""
    return [f"{RESULTS}/data/{domain}/{store}.zarr" for store in stores]


def run_files(runs, name):
    """Return the path of the file called `name` in each run's folder."""
    return [f"{RESULTS}/{run.folder}/{name}" for run in runs]


def in_results(files, scope=""):
    """Turn names within the results folder, or within its `scope`, into paths."""
    return [f"{RESULTS}/{scope}{file}" for file in files]


def outputs_of(names, scope=""):
    """Return the paths of all the files that these targets make."""
    return in_results((file for name in names for file in layout.report_files(name)), scope)
