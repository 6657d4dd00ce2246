# Checked settings, and the paths and input functions that the rules share.

import json
import os
import re
import sys
from pathlib import Path

from qpwm.study.reports.registry import AUDITS, audit_on
from qpwm.study.config.loading import TEMPLATES, load_settings
from qpwm.parsing import read_argument, read_yaml
from qpwm.study.config.settings import as_json
from qpwm.envs import ENVS, codes, fits_oracle
from qpwm.errors import QpwmError
from qpwm.study.storage.study import load_stacks
from qpwm.plugins import checksum, files_of
from qpwm.study.workflow import ALLOCATOR
from qpwm.study.workflow import layout
from qpwm.study.workflow import targets
from qpwm.study.workflow.costs import Request, request, uses_gpu
from qpwm.study.workflow.finished import chosen_in, shards_of, trained_as_selected
from qpwm.study.workflow.layout import report_files
from qpwm.study.workflow.targets import QUICKSTART, in_all, inputs_of

try:
    # Read again, since Snakemake's own reader lets a repeated key pass and takes 1.10 for 1.1.
    settings = load_settings(
        *(read_yaml(Path(file)) for file in workflow.overwrite_configfiles),
        *map(read_argument, workflow.config_settings.config_args or []),
    )
    settings = layout.runnable(settings, named="domains" in config)
    WHOLE = in_all(settings)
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
CONTENTS = {
    target: (section, *texts)
    for section, entries in targets.contents()["sections"].items()
    for target, texts in entries.items()
}


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    series=rf"{layout.TERMINAL}|{layout.SWEEP}|kl-[^/]+",
    domain=one_of(DOMAINS),
    condition=one_of(settings.definitions),
    coefficient=rf"{layout.SELECTED}|\d[\d.e+-]*",
    seed=r"\d+",
    round=r"\d+",
    part="train|validation|heldout",


# Snakemake reruns a job when a param changes, unless that param is a function of the job's inputs,
# outputs or threads. These use that: moving the checkout or changing `compute` reruns nothing.
def script(name):
    """The name may be a function of the domain."""
    return lambda w, output: str(SCRIPTS / f"{name(w.domain) if callable(name) else name}.py")


def audit_script(name):
    def command(wildcards, output):
        job = audit_on(name, wildcards.get("domain")).job
        return [str(SCRIPTS / "audit.py"), f"{name}:{job}"]

    return command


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


def asks(job):
    """The resources of a rule whose log is named so. They matter on a cluster alone."""

    def resource(name):
        return lambda w, attempt: getattr(request(settings, job.format(**w), attempt), name)

    return {name: resource(name) for name in Request._fields}


def rule_name(scope, target):
    return "_".join(Path(scope, target).parts)


def log_of(job):
    return f"{RESULTS}/logs/{job}.log"


def benchmark_of(job):
    return f"{RESULTS}/benchmarks/{job}.tsv"


def recipe_of(wildcards):
    run = wildcards.series, wildcards.domain, wildcards.condition, wildcards.coefficient
    return as_json(layout.training_config(settings, *run))


def particles_of(wildcards):
    entry = ENVS.get(wildcards.domain)
    return 0 if entry and entry.inference == "exact" else settings.beliefs.particles


def task_of(wildcards):
    task = settings.tasks.get(wildcards.domain)
    return [json.dumps(task.compiled_from())] if task else []


def held_out_of(wildcards):
    task = settings.tasks[wildcards.domain]
    return json.dumps(task.compiled_from() | {"splits": task.splits})


def replay_arguments(wildcards):
    policy = wildcards.domain in settings.tasks and settings.tasks[wildcards.domain].policy
    options = [f"--policy={policy}", f"--edition={checksum(policy)}"] if policy else []
    return [settings.data_seed, as_json(settings.replay), *options]


def task_file(domain):
    return files_of(settings.tasks[domain].source) if domain in settings.tasks else []


def code_files(wildcards):
    sources = settings.definitions[wildcards.condition].files().values()
    return [file for source in sources for file in files_of(source)]


def shown_if_custom(wildcards):
    """What is said of a custom task goes to the terminal as well as to the log."""
    return ">&2" if wildcards.domain in settings.tasks else "> /dev/null"


def audited_files(audit, name):
    return lambda w: run_files(targets.audited_runs(settings, audit, w.domain), name)


def store_files(domain, stores):
    return [f"{RESULTS}/data/{domain}/{store}.zarr" for store in stores]


def splits_file(wildcards):
    return store_files(wildcards.domain, [layout.splits_store(settings, wildcards.domain)])


def splits_of(wildcards):
    if wildcards.series != layout.TERMINAL:
        return "--tuning"
    held_out = layout.splits_store(settings, wildcards.domain) == "splits"
    return f"--curves {settings.evaluation.curves}" + " --splits splits" * held_out


def training_data_of(wildcards):
    condition = settings.definitions[wildcards.condition]
    return store_files(wildcards.domain, layout.training_stores(condition))


def selection_of(seeds):
    """A sweep that is run again retrains finished models only if another coefficient wins."""

    def files(w):
        if w.coefficient != layout.SELECTED:
            return []
        method = settings.definitions[w.condition].selected_as or w.condition
        selection = f"{RESULTS}/selection/{method}.parquet"
        losses = [Path(RESULTS, RUN.format(**w), str(seed), "losses.parquet") for seed in seeds]
        if not all(path.exists() for path in losses):
            return [selection]
        checkpoints.select.get(condition=method)  # Snakemake asks again once that has run
        if not trained_as_selected(losses, Path(selection)):
            return [selection]
        # Snakemake 9.27 would still run what follows from them. It works these out again at once.
        for job in workflow.dag.jobs:
            workflow.dag.reason(job).updated_input_run.clear()
        return [ancient(selection)]

    return files


def sweep_files(wildcards):
    """A round has the candidates that the rounds before it added, and the selection has all."""
    method, added = wildcards.condition, []
    for earlier in range(int(wildcards.get("round", settings.selection.grow))):
        chosen = chosen_in(checkpoints.select_round.get(condition=method, round=earlier).output[0])
        if not (more := layout.beyond([*settings.selection.candidates, *added], chosen)):
            break
        added.append(more)
    return run_files(layout.sweep_runs(settings, method, added), "episodes.parquet")


def run_files(runs, name):
    return [f"{RESULTS}/{run.folder}/{name}" for run in runs]


def in_results(files, scope=""):
    return [f"{RESULTS}/{scope}{file}" for file in files]


def outputs_of(names, scope=""):
    return in_results((file for name in names for file in report_files(name)), scope)


def outputs_to_show(target, scope=""):
    """With one of them marked for `snakemake --report`."""
    section, title, _ = CONTENTS[target]
    marks = {"category": "Quickstart" if scope else section, "labels": {"title": title}}
    marks["caption"] = str(TEMPLATES / "caption.rst")
    files = outputs_of([target], scope)
    return [report(one, **marks) if one.endswith((".png", ".html")) else one for one in files]


def guide_to(target):
    return lambda w, output: CONTENTS[target][2]
