"""Kills, signals, full disks and damaged files: nothing is lost, and nothing is misread."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure

from qpwm import QpwmError, load_profiles
from qpwm.storage import files
from qpwm.storage.arrays import save
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import as_json
from qpwm.study.reports.files import save_report
from qpwm.study.storage.frames import load_frames, save_frame
from qpwm.study.storage.study import lock
from qpwm.study.storage.tensors import load_tensors, save_tensors
from qpwm.study.workflow import layout
from tests.running import (
    RESULTS,
    ROOT,
    SMALL,
    command,
    in_full,
    planned,
    snakemake,
    tables_of,
    wait_for,
)
from tests.stages import run_workflow, stage

CONFIG = [*SMALL, "training={updates: 300}", "compute={checkpoint_seconds: 0.2, device: cpu}"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    run_workflow(folder := tmp_path_factory.mktemp("undisturbed"), "table_main", config=CONFIG)
    return folder


def train(undisturbed, run, *options, **training):
    settings = load_settings({"preset": "smoke", "training": {"updates": 300, **training}})
    recipe = as_json(layout.training_config(settings, layout.TERMINAL, "gridworld", "qp", "1"))
    data = undisturbed / RESULTS / "data/gridworld"
    return [
        sys.executable,
        ROOT / "workflow/scripts/train.py",
        data,
        "qp",
        recipe,
        run,
        "--device",
        "cpu",
        *options,
    ]


def same_weights(first, second):
    a, b = (load_tensors(run / "snapshots.safetensors", "snapshots")[0] for run in (first, second))
    losses = [load_frames([run / "losses.parquet"])[0] for run in (first, second)]
    return all(torch.equal(a[name], b[name]) for name in a) and losses[0].equals(losses[1])


@pytest.mark.parametrize(
    "moments", [pytest.param(3, marks=pytest.mark.full), pytest.param(20, marks=pytest.mark.slow)]
)
def test_sigkill_at_random_moments_changes_no_table(undisturbed, tmp_path, moments):
    """Up to three seconds after a random job has begun; but at once at the first checkpoint."""
    rng, results = np.random.default_rng(0), tmp_path / RESULTS
    n_jobs = len(list((undisturbed / RESULTS).rglob("*.log")))
    arguments = command("table_main", config=[*CONFIG, "shards=2"])
    saved, killed = {}, 0
    for job in [*np.sort(rng.integers(1, n_jobs + 3, moments - 1)), None]:
        job = job or (n_jobs if saved else np.inf)  # on a slow machine, wait for a checkpoint
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(arguments, cwd=tmp_path, start_new_session=True, **quiet) as run:
            began = time.time()

            def begun(job=job, began=began):
                logs = list(results.glob("logs/**/*.log"))
                return len(logs) >= job and (results / "stacks.json").stat().st_mtime > began

            def training():
                return not saved and any(results.glob("runs/*/*/*/*/checkpoint.safetensors"))

            if wait_for(lambda: begun() or training(), run):
                end = time.time() + rng.uniform(0, 3)
                if wait_for(lambda end=end: time.time() > end or training(), run):
                    os.killpg(run.pid, signal.SIGKILL)
        assert run.returncode in (0, -signal.SIGKILL)
        killed += run.returncode != 0
        for path in results.rglob("checkpoint.safetensors"):  # training never falls back
            done = int(load_tensors(path, "checkpoint")[0]["done"])
            assert done >= saved.get(path, 0)
            saved[path] = done
    snakemake(tmp_path, "table_main", config=[*CONFIG, "shards=2"])
    assert killed >= moments - 1  # the last may come too late
    logs = "".join(path.read_text() for path in results.glob("logs/train/**/*.log"))
    assert saved and "Resuming from update" in logs and "Starting afresh" not in logs
    assert tables_of(tmp_path) == tables_of(undisturbed) != {}
    assert not list(results.rglob(".partial*")) and not list(results.rglob("checkpoint*"))
    profiles = (
        load_profiles(f / RESULTS / "data/gridworld/train/profiles.zarr")
        for f in (tmp_path, undisturbed)
    )
    assert np.array_equal(*(one.responses for one in profiles))


@pytest.mark.parametrize(
    ("stop", "seconds"), [(signal.SIGTERM, "999"), *in_full((signal.SIGKILL, "0"))]
)
def test_a_stopped_training_job_goes_on_to_the_same_weights(undisturbed, tmp_path, stop, seconds):
    """SIGKILL loses the time since the last checkpoint. SIGTERM makes one first."""
    run, log = tmp_path / "10", tmp_path / "log"
    arguments, checkpoint = (
        train(undisturbed, run, "--checkpoint-seconds", seconds),
        run / "checkpoint.safetensors",
    )
    with log.open("w") as file, subprocess.Popen(arguments, stderr=file) as job:
        assert wait_for(
            checkpoint.exists if seconds == "0" else lambda: "/300" in log.read_text(), job
        )
        job.send_signal(stop)
    done = int(load_tensors(checkpoint, "checkpoint")[0]["done"])
    assert job.returncode and (f"Stopped at update {done}." in log.read_text()) == (seconds != "0")
    assert f"Resuming from update {done}\n" in subprocess.check_output(
        train(undisturbed, run), text=True
    )
    assert same_weights(run, undisturbed / RESULTS / "runs/gridworld/qp/1/10")


def test_a_checkpoint_of_other_settings_is_not_resumed_and_divergence_leaves_no_model(
    undisturbed, tmp_path
):
    run = tmp_path / "qp/10"
    stage("train", *train(undisturbed, run, "--checkpoint-seconds", "0", updates=4)[2:])
    (run / "model.safetensors").unlink()
    done = subprocess.run(
        train(undisturbed, run, learning_rate=1e30), capture_output=True, text=True
    )
    assert "Starting afresh" in done.stdout and done.returncode
    assert f"No model was written to {run.parent}. Seed 10 diverged" in done.stderr
    assert (
        "Lower training.learning_rate" in done.stderr and not (run / "model.safetensors").exists()
    )


@pytest.mark.full
def test_more_seeds_train_only_the_new_ones(undisturbed, tmp_path):
    folder = shutil.copytree(undisturbed, tmp_path / "copy")
    more = [*CONFIG, "seeds=[10,11,12]"]
    jobs = planned(folder, "table_main", *more)
    assert {job for job in jobs if job.startswith("train")} == {
        "train/runs/gridworld/base/0/11_12",
        "train/runs/gridworld/qp/1/11_12",
    }
    run = f"{RESULTS}/runs/gridworld/base/0"
    snakemake(folder, f"{run}/12/model.safetensors", config=more)
    stack = [load_tensors(folder / run / s / "model.safetensors", "model") for s in ("11", "12")]
    assert [made_by["seed"] for _, made_by in stack] == [11, 12]
    assert not torch.equal(stack[0][0]["w_z"], stack[1][0]["w_z"])
    assert not any(
        "base/0" in job and "train" in job for job in planned(folder, "table_main", *more)
    )


@pytest.mark.full
def test_a_second_run_in_a_busy_folder_is_turned_away(tmp_path):
    with lock(tmp_path / RESULTS):
        assert "Another run is working in" in snakemake(
            tmp_path, "table_main", config=CONFIG, check=False
        )
    assert not list(tmp_path.rglob("*.zarr"))


def test_an_artefact_names_its_version_settings_inputs_and_packages(undisturbed):
    results = undisturbed / RESULTS
    for path in (results / "tables/main.json", results / "runs/gridworld/qp/1/10/settings.json"):
        header = json.loads(path.read_text())
        assert header["version"] == 1 and header["settings"]["training"]["updates"] == 300
        assert "10" in (header["settings"].get("seeds"), str(header["settings"].get("seed")))
        assert header["packages"]["torch"] == version("torch")
        assert len(header["inputs"]) > 4 and all(
            (path.parent / i).exists() for i in header["inputs"]
        )


NOISE = np.random.default_rng(0).random(5000)


@pytest.mark.parametrize("name", ["task.zarr", "rows.parquet", "model.safetensors", "plot.png"])
def test_a_disk_that_fills_names_the_file_and_leaves_nothing_half_written(
    tmp_path, monkeypatch, task, name
):
    monkeypatch.setattr(files, "_opened", set())
    path, limits = tmp_path / name, resource.getrlimit(resource.RLIMIT_FSIZE)
    write = {
        ".zarr": lambda: save(path, task, {}),
        ".parquet": lambda: save_frame(path, pd.DataFrame({"x": NOISE}), {}),
        ".safetensors": lambda: save_tensors(path, "model", {"x": torch.tensor(NOISE)}, {}),
        ".png": lambda: save_report(path, Figure(), {}),
    }[path.suffix]
    resource.setrlimit(resource.RLIMIT_FSIZE, (1200, limits[1]))
    try:
        with pytest.raises(QpwmError, match=f"{name} could not be written.*space"):
            write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not path.exists()


@pytest.mark.parametrize("name", ["model.safetensors", "episodes.parquet"])
def test_an_altered_byte_is_noticed(undisturbed, tmp_path, name):
    content = bytearray((undisturbed / RESULTS / "runs/gridworld/qp/1/10" / name).read_bytes())
    content[-100 if name == "model.safetensors" else 30] ^= 1
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(QpwmError, match=f"{name} cannot be read.*delete it"):
        load_tensors(path, "model") if name == "model.safetensors" else load_frames([path])
