# What happens when the workflow starts and ends, and what its display is told.

import shutil
from importlib.metadata import version

from qpwm.study.storage.study import lock, save_stacks, save_study
from qpwm.study.workflow.changes import Outputs
from qpwm.study.workflow.costs import cost
from qpwm.study.workflow.machine import describe_start
from qpwm.study.workflow.reruns import rerun_by_headers
from qpwm.study.workflow.timers import wake_only_when_limited
from qpwm.study.workflow.work import domain_of

if workflow.is_main_process:  # a cluster's job has been told what to run
    rerun_by_headers(Outputs(FOLDER, settings))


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
    wake_only_when_limited(workflow.scheduler)
    if DISPLAY:
        DISPLAY.begin()


def explain_failure():
    """Say so if the disk is nearly full, which a job could not have written to its log."""
    if FOLDER.exists() and (free := shutil.disk_usage(FOLDER).free) < 1e9:
        print(f"The disk of {FOLDER} has only {free / 1e6:.0f} MB free. Make room, and run again.")


def unfinished_jobs():
    """Return the jobs that are still to run, by their ids, and how many can run at once."""
    from qpwm.study.workflow.display import Job

    jobs, local = {}, workflow.local_exec
    for job in (job for job in list(workflow.dag.needrun_jobs()) if job.log):
        name = layout.job_of(job.log[0], RESULTS)
        stage = name.partition("/")[0]
        gpu = settings.compute.device == "cuda" if local else uses_gpu(settings, stage)
        show_output = stage == "compile" and domain_of(name) in settings.tasks
        seconds = cost(settings, name, gpu).seconds
        jobs[workflow.dag.jobid(job)] = Job(name, Path(job.log[0]), seconds, show_output)
    return jobs, max(1, workflow.cores // settings.compute.threads if local else workflow.nodes)


def closing_lines():
    """Return what the display shows at the end, about the files that were asked for."""
    from qpwm.study.workflow.ending import ending

    return ending(
        [Path(file) for job in workflow.dag.targetjobs for file in job.output or job.input]
    )


DISPLAY = None  # the logger plugin's handler, if it draws on the terminal
for handler in workflow.logger_manager.get_log_handlers():
    if type(handler).__module__.endswith("_qpwm") and handler.writes_to_stream:
        DISPLAY, handler.jobs, handler.ending = handler, unfinished_jobs, closing_lines
        # A job's own output still reaches its log, where the display reads it.
        shell.prefix("set -euo pipefail; exec 2> /dev/null; ")
