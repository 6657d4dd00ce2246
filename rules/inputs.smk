# The functions that give the rules their inputs, outputs and options.

from qpwm.study.config.loading import TEMPLATES
from qpwm.study.reports.registry import AUDITS


def task_files(wildcards):
    """Return the files that define a custom task. A built-in task has none."""
    task = settings.tasks.get(wildcards.domain)
    return files_of(task.source) if task else []


def compile_command(wildcards):
    """Return the script that compiles a domain, and its arguments apart from the outputs."""
    if not (task := settings.tasks.get(wildcards.domain)):
        return [script("compile"), wildcards.domain]
    histories = settings.histories.train + settings.histories.heldout
    sizes = [histories, settings.beliefs.particles, settings.responses.rollouts]
    return [script("compile_custom"), wildcards.domain, as_json(task), "--sizes", *sizes]


def policy_option(wildcards):
    """Return the option that names the policy which plays a custom task's replay, if it has one."""
    task = settings.tasks.get(wildcards.domain)
    return [f"--policy={task.policy}"] if task and task.policy else []


def particles_of(wildcards):
    """Return the number of particles that a domain's filter uses, or 0 if it is exact."""
    entry = ENVS.get(wildcards.domain)
    return 0 if entry and entry.inference == "exact" else settings.beliefs.particles


def training_data(wildcards):
    """Return the stores that a condition trains on."""
    condition = settings.definitions[wildcards.condition]
    return store_files(wildcards.domain, layout.training_stores(condition))


def custom_code(wildcards):
    """Return the files of a condition's custom objective and backbone, if it has any."""
    sources = settings.definitions[wildcards.condition].files().values()
    return [file for source in sources for file in files_of(source)]


def training_json(wildcards):
    """Return a run's condition, model and training settings as JSON."""
    run = wildcards.series, wildcards.domain, wildcards.condition, wildcards.coefficient
    return as_json(layout.training_config(settings, *run))


def selection_input(seeds):
    """Return an input function that gives the selection from which a stack takes its coefficient.

    A sweep that is run again retrains finished models only if another coefficient wins.
    """

    def files(wildcards):
        if wildcards.coefficient != layout.SELECTED:
            return []
        method = settings.definitions[wildcards.condition].selected_as or wildcards.condition
        selection = f"{RESULTS}/selection/{method}.parquet"
        folder = Path(RESULTS, RUN.format(**wildcards))
        losses = [folder / str(seed) / "losses.parquet" for seed in seeds]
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


def sweep_episodes(wildcards):
    """Return the validation episodes that a round of the sweep, or its final selection, compares.

    A round whose winner lies at an edge of the grid adds a candidate for the rounds after it.
    """
    method, added = wildcards.condition, []
    for earlier in range(int(wildcards.get("round", settings.selection.grow))):
        (selection,) = checkpoints.select_round.get(condition=method, round=earlier).output
        grid = [*settings.selection.candidates, *added]
        if not (candidate := layout.next_candidate(grid, chosen_coefficient(Path(selection)))):
            break
        added.append(candidate)
    return run_files(layout.sweep_runs(settings, method, added), "episodes.parquet")


def splits_file(wildcards):
    """Return the store that holds all of a domain's evaluation splits."""
    return store_files(wildcards.domain, [layout.splits_store(settings, wildcards.domain)])


def split_options(wildcards):
    """Return the options that say which splits a run plays. A tuning run plays no test split."""
    if wildcards.series != layout.TERMINAL:
        return ["--tuning"]
    store = layout.splits_store(settings, wildcards.domain)
    return ["--curves", settings.evaluation.curves, "--splits", store]


def shown_if_custom(wildcards):
    """Return the redirection that shows a job's output, if its task is custom, or else hides it."""
    return ">&2" if wildcards.domain in settings.tasks else "> /dev/null"


def audited_stores(audit):
    """Give the input function for the stores that an audit reads, the domain's task first."""
    return lambda w: store_files(w.domain, ["task", *AUDITS[audit].stores(w.domain)])


def audited_files(audit, name):
    """Give the input function for one file of each run that an audit reads."""
    return lambda w: run_files(targets.audited_runs(settings, audit, w.domain), name)


def rule_name(scope, target):
    """Name a target's rule: table_main, or quickstart_table_main in the scope "quickstart/"."""
    return "_".join(Path(scope, target).parts)


def shown_outputs(target, declared, scope=""):
    """List a target's outputs, with its PNG or HTML marked for `snakemake --report`."""
    marks = {
        "category": "Quickstart" if scope else declared.section,
        "labels": {"title": declared.title},
        "caption": str(TEMPLATES / "caption.rst"),
    }
    files = outputs_of([target], scope)
    return [report(file, **marks) if file.endswith((".png", ".html")) else file for file in files]
