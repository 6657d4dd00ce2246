# Checked settings, and the paths and input functions that the rules share.

import os
import re
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from qpwm.config import TEMPLATES, load_settings
from qpwm.domains import DOMAINS
from qpwm.errors import QpwmError
from qpwm.plugins import file_of, is_code
from qpwm.reading import check_argument, read_yaml
from qpwm.store.study import load_stacks, lock, save_stacks, save_study
from qpwm.study import layout
from qpwm.study.audits import AUDITS, audit_of
from qpwm.study.layout import as_json, report_files
from qpwm.study.machine import describe_start
from qpwm.study.resources import Request, request, uses_gpu
from qpwm.study.targets import COMPARISONS, DATA_REPORTS, EXPORTED, EXPORTS, QUICKSTART, REPORTS
from qpwm.study.targets import data_domains, in_all, summarised

try:
    # Read again, since Snakemake's own reader lets a repeated key pass and takes 010 for 8.
    FILES = [read_yaml(Path(file)) for file in workflow.overwrite_configfiles]
    for argument in workflow.config_settings.config_args or []:
        check_argument(argument)
    settings = load_settings(*FILES, workflow.config_settings.config)
    settings = layout.runnable(settings, named="domains" in config)
    FOLDER = Path(settings.results).expanduser()
    EARLIER_STACKS = load_stacks(FOLDER, settings.compute.stack)
except QpwmError as error:
    sys.exit(str(error))

# Jobs run on Snakemake's own Python even if its environment was not activated.
os.environ.update(PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
# Snakemake holds the numerical libraries to each job's threads, but not Zarr.
os.environ.update(ZARR_THREADING__MAX_WORKERS="1")
# glibc would otherwise hand every large temporary back to the system, and fault it in again.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))

RESULTS = FOLDER.as_posix()
DATA = f"{RESULTS}/data/{{domain}}"
RUN = "{series}/{domain}/{condition}/{coefficient}"
SCRIPTS = Path(workflow.basedir, "workflow", "scripts")
STACKS = layout.stacks(settings, EARLIER_STACKS)
ENVIRONMENT = f"{workflow.basedir}/envs/qpwm.yaml"
CONTENTS = {
    target: (section, *texts)
    for section, entries in read_yaml(TEMPLATES / "contents.yaml")["sections"].items()
    for target, texts in entries.items()
}


wildcard_constraints:
    series=rf"{layout.TERMINAL}|{layout.SWEEP}|kl-[^/]+",
    domain="|".join(map(re.escape, [*DOMAINS, *settings.tasks])),
    condition="|".join(map(re.escape, settings.definitions)),
    coefficient=rf"{layout.SELECTED}|\d[\d.e+-]*",
    seed=r"\d+",
    part="train|validation|heldout",


# Snakemake reruns a job when a param changes, unless that param is a function of the job's inputs,
# outputs or threads. These use that: moving the checkout or changing `compute` reruns nothing.
def script(name):
    """The name may be a function of the domain."""
    return lambda w, output: str(SCRIPTS / f"{name(w.domain) if callable(name) else name}.py")


def sizes_to_estimate(wildcards, output):
    histories, rollouts = sum(vars(settings.histories).values()), settings.responses.rollouts
    sizes = f"--sizes {histories} {settings.beliefs.particles} {rollouts}"
    return sizes if wildcards.domain in settings.tasks else ""


def first_output(wildcards, output):
    return output[0]


def data_folder(wildcards, input):
    return str(Path(input[0]).parent)


def device_options(wildcards, threads):
    return f"--device {settings.compute.device} --threads {threads}"


def training_options(wildcards, threads):
    seconds = settings.compute.checkpoint_seconds
    return f"{device_options(wildcards, threads)} --checkpoint-seconds {seconds}"


def asks(stage, seeds=1):
    """The resources of a rule. They matter on a cluster alone."""

    def resource(name):
        return lambda w, attempt: getattr(
            request(settings, stage, w.get("domain"), seeds, attempt), name
        )

    return {name: resource(name) for name in Request._fields}


def begin():
    """Lock the results folder, keep its stacks for later runs, and record this one."""
    try:
        workflow.results_lock = lock(FOLDER)
        known = {seed for stack in EARLIER_STACKS for seed in stack}
        new = [stack for stack in STACKS if known.isdisjoint(stack)]
        save_stacks(FOLDER, settings.compute.stack, [*EARLIER_STACKS, *new])
        start = describe_start(Path(workflow.basedir), workflow.local_exec)
        save_study(FOLDER, settings, start)
    except (OSError, QpwmError) as error:
        sys.exit(str(error))

    if not workflow.local_exec and uses_gpu(settings, "train") and "cpu" in version("torch"):
        print(
            "Warning: training jobs will ask for a GPU, but this torch is the CPU build and cannot "
            "use one. Install it with QPWM_TORCH=cuda, or set compute={device: cpu}.",
            file=sys.stderr,
        )


def explain_failure():
    """A job cannot write to its log that the disk is full."""
    if FOLDER.exists() and (free := shutil.disk_usage(FOLDER).free) < 1e9:
        print(f"The disk of {FOLDER} has only {free / 1e6:.0f} MB free. Make room, and run again.")


def rule_name(scope, target):
    return "_".join(Path(scope, target).parts)


def log_of(job):
    return f"{RESULTS}/logs/{job}.log"


def benchmark_of(job):
    return f"{RESULTS}/benchmarks/{job}.tsv"


def recipe_of(wildcards):
    run = wildcards.series, wildcards.domain, wildcards.condition, wildcards.coefficient
    return as_json(layout.recipe(settings, *run))


def particles_of(wildcards):
    entry = DOMAINS.get(wildcards.domain)
    return 0 if entry and entry.inference == "exact" else settings.beliefs.particles


def task_of(wildcards):
    return [as_json(own) for name, own in settings.tasks.items() if name == wildcards.domain]


def task_file(domain):
    return [file_of(own.source) for name, own in settings.tasks.items() if name == domain]


def objective_file(wildcards):
    source = settings.definitions[wildcards.condition].objective or ""
    return [file_of(source)] if is_code(source) else []


def shown_if_own(wildcards):
    """What is said of a user's own task goes to the terminal as well as to the log."""
    return ">&2" if wildcards.domain in settings.tasks else "> /dev/null"


def audited_files(kind, name):
    return lambda w: run_files(audit_of(kind, w.domain).runs(settings, w.domain), name)


def store_files(domain, stores):
    return [f"{RESULTS}/data/{domain}/{store}.zarr" for store in stores]


def codes_of(domain):
    return store_files(domain, layout.codes(domain))


def splits_of(wildcards):
    terminal = wildcards.series == layout.TERMINAL
    return f"--curves {settings.evaluation.curves}" if terminal else "--tuning"


def training_data_of(wildcards):
    condition = settings.definitions[wildcards.condition]
    return store_files(wildcards.domain, layout.training_stores(condition))


def selection_files(methods):
    return [f"{RESULTS}/selection/{method}.parquet" for method in methods]


def selection_of(wildcards):
    method = settings.definitions[wildcards.condition].selected_as or wildcards.condition
    return selection_files([method] * (wildcards.coefficient == layout.SELECTED))


def run_files(runs, *names):
    return [f"{RESULTS}/{run.folder}/{name}" for run in runs for name in names]


def in_results(files, scope=""):
    return [f"{RESULTS}/{scope}{file}" for file in files]


def outputs_of(targets, scope=""):
    return in_results((file for target in targets for file in report_files(target)), scope)


def outputs_to_show(target, scope=""):
    """With one of them marked for `snakemake --report`."""
    section, title, _ = CONTENTS[target]
    marks = {"category": "Quickstart" if scope else section, "labels": {"title": title}}
    marks["caption"] = str(TEMPLATES / "caption.rst")
    files = outputs_of([target], scope)
    return [report(one, **marks) if one.endswith((".png", ".html")) else one for one in files]


def guide_to(target):
    return lambda w, output: CONTENTS[target][2]
