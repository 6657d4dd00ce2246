# What Snakemake's own process costs as SLURM jobs finish. Each job exits before it starts Python.
# With `--config timers=snakemake`, its scheduler is left as it comes. From the checkout's root:
#
#   sudo tests/slurm/node.sh /tmp/node .venv/bin/snakemake -s benchmarks/scheduler.smk -d /tmp/jobs \
#     --executor slurm --jobs 20 --precommand 'exit 0' --quiet all --slurm-status-command squeue \
#     --slurm-init-seconds-before-status-checks 5 --seconds-between-status-checks 5 \
#     --default-resources slurm_account=lab slurm_partition=plain runtime=5 mem_mb=100

import threading
import time
from pathlib import Path

from qpwm.study.workflow.timers import wake_only_when_limited


rule all:
    input:
        expand("done/{job}", job=range(750)),


rule nothing:
    output:
        touch("done/{job}"),
    shell:
        "true"


def report_load(seconds=20):
    """Print the jobs done, and this process's threads and CPU time, every so many seconds."""
    began, used = time.monotonic(), time.process_time()
    while True:
        time.sleep(seconds)
        before, used = used, time.process_time()
        print(
            f"{time.monotonic() - began:.0f} s: {len(list(Path('done').glob('*')))} jobs done, "
            f"{threading.active_count()} threads, {used:.1f} CPU seconds, "
            f"{(used - before) / seconds:.0%} of a core",
            flush=True,
        )


onstart:
    if config.get("timers") != "snakemake":
        wake_only_when_limited(workflow.scheduler)
    threading.Thread(target=report_load, daemon=True).start()
