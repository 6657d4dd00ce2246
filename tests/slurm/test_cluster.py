"""The workflow on a real SLURM: tests/slurm/node.sh FOLDER .venv/bin/python -m pytest -m slurm"""

import os
import re
import subprocess
import time

import pytest

from tests.running import RESULTS, ROOT, SMALL, command, snakemake, tables_of, wait_for

pytestmark = pytest.mark.slurm
CONFIG = [*SMALL, "training={updates: 1500}"]
CLUSTER = ["shards=2", "cluster={account: lab, partition: plain, gpu_partition: accelerated}"]


def submitted():
    """Every job so far, as SLURM has recorded it."""
    lines = subprocess.check_output(["scontrol", "--oneliner", "show", "job"], text=True)
    return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines.splitlines()]


def test_a_table_through_slurm_with_a_cancelled_job_equals_a_local_one(tmp_path):
    assert os.environ.get("NODE_IS_ISOLATED"), "Start this through tests/slurm/node.sh."
    (local := tmp_path / "local").mkdir()
    (folder := tmp_path / "on a cluster").mkdir()
    where = ["--profile", ROOT / "workflow/profiles/slurm", "--slurm-status-command", "squeue"]
    where += [
        "--slurm-init-seconds-before-status-checks",
        "1",
        "--seconds-between-status-checks",
        "1",
    ]
    log = folder / RESULTS / "logs/train/runs/gridworld/qp/1/10.log"
    with (
        (tmp_path / "output.txt").open("w") as output,
        subprocess.Popen(
            command("table_main", config=CONFIG + CLUSTER, where=where),
            cwd=folder,
            stdout=output,
            stderr=output,
        ) as run,
    ):
        if wait_for(lambda: log.exists() and "/1500" in log.read_text(), run):
            time.sleep(2)
            (job,) = (one for one in submitted() if re.search("train.*qp", one["Comment"]))
            subprocess.run(["scancel", job["JobId"]], check=True)
    assert run.returncode == 0, (tmp_path / "output.txt").read_text()

    # No checkpoint was due yet, so this is the one that SIGTERM made.
    (resumed,) = re.findall(r"Resuming from update (\d+)", log.read_text())
    assert 0 < int(resumed) < 1500
    jobs = submitted()
    first, second = (one for one in jobs if re.search("train.*qp", one["Comment"]))
    assert (first["JobState"], second["JobState"]) == ("CANCELLED", "COMPLETED")
    assert int(second["MinMemoryNode"][:-1]) == 1.5 * int(first["MinMemoryNode"][:-1])
    for one in jobs:
        training = "train_10" in one["Comment"]
        assert ("gpu:1" in one.get("TresPerJob", "")) == training and one["NumTasks"] == "1"
        assert (one["Account"], one["Partition"]) == ("lab", "accelerated" if training else "plain")
    assert len(jobs) < len(list((folder / RESULTS / "logs").rglob("*.log"))) - 5  # grouped

    snakemake(local, "table_main", config=CONFIG)
    assert tables_of(folder) == tables_of(local) != {}
