"""What a user sees of the workflow: its progress, its failures, Ctrl-C, its end and its help."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from io import StringIO

import pandas as pd
import pytest
from rich.console import Console

from qpwm.study.workflow.display import Display, Job
from qpwm.study.workflow.ending import ending
from qpwm.study.workflow.targets import TARGETS
from tests.running import RESULTS

QPWM = [sys.executable, "-c", "from qpwm.cli.main import main; main()", "run"]
ONE = ["domains=gridworld", "conditions=base", "preset=smoke", f"results={RESULTS}"]
MODEL = f"{RESULTS}/runs/gridworld/base/0/10/model.safetensors"


def run(folder, *arguments):
    return subprocess.run([*QPWM, *arguments], cwd=folder, capture_output=True, text=True)


def test_the_time_left_follows_the_pace_of_finished_jobs(tmp_path):
    now = [0]
    display = Display(Console(file=(shown := StringIO())), lambda: now[0])
    display.plan({i: Job(f"[b]{i}", tmp_path / "none", 600) for i in range(5)}, at_once=2)
    assert display.seconds_left() == 1500
    display.start(0)
    now[0] = 1230  # with the 30 seconds of the prior, twice as slow as expected
    display.finish(0)
    display.start(1)
    now[0] += 200
    assert display.seconds_left() == (4 * 1200 - 200) / 2
    assert shown.getvalue().splitlines() == [
        "0 of 5 jobs done, about 25 min left. Starting [b]0",
        "1 of 5 jobs done, about 40 min left. Starting [b]1",
    ]


def test_the_help_lists_every_target_and_preset(tmp_path):
    words = set(re.findall(r"\w+", run(tmp_path, "--help").stdout))
    assert {re.sub("^(table|figure)_", "", name) for name in TARGETS} - {"report"} <= words
    assert {"smoke", "laptop", "paper", "export_train"} <= words and "executor" not in words


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return (folder := tmp_path_factory.mktemp("shown")), run(folder, "table_main", "--config", *ONE)


def test_without_a_terminal_each_job_is_a_line_and_the_end_is_the_table(finished):
    folder, done = finished
    n_jobs, lines = len(list((folder / RESULTS).rglob("*.log"))), done.stderr.splitlines()[1:]
    assert all(
        re.fullmatch(rf"\d+ of {n_jobs} jobs done, about .* left. Starting \S+", one)
        for one in lines[:n_jobs]
    )
    assert lines[n_jobs].startswith(f"{n_jobs} jobs done in") and done.returncode == 0
    main = pd.read_csv(folder / RESULTS / "tables/main.csv").set_index(["quantity", "condition"])[
        "value"
    ]
    cells, key = (line.split() for line in lines if line.split()[:1] == ["base"])
    assert key[1:4] == ["a", "plain", "model,"] and "qp-stress" not in done.stderr
    assert cells[4:6] == [f"{main.loc[[(q, 'base')]].item():.2f}" for q in ("iqd", "iqd_chance")]
    assert lines[-1] == f"{RESULTS}/tables/main.md" and "\x1b" not in done.stderr


@pytest.mark.parametrize("folder, warned", [("quickstart", True), ("laptop", False)])
def test_only_the_quickstart_says_that_it_is_untuned(finished, tmp_path, folder, warned):
    tables = shutil.copytree(finished[0] / RESULTS / "tables", tmp_path / folder / "tables")
    assert any("not tuned" in str(part) for part in ending([tables / "main.csv"])) == warned


def test_a_failure_shows_its_own_error_and_its_log(finished):
    done = run(
        finished[0], MODEL.replace("/0/", "/1/"), "--config", *ONE, "training={learning_rate: 1e30}"
    )
    assert done.returncode and done.stderr.count("Seed 10 diverged") == 1
    assert f"Its log is {RESULTS}/logs/train/runs/gridworld/base/1/10.log" in done.stderr
    assert "CalledProcessError" not in done.stderr and "0 of 1 jobs are done" in done.stderr


def test_on_a_terminal_ctrl_c_saves_and_says_how_to_go_on(finished):
    folder, (ours, theirs) = finished[0], pty.openpty()
    model, shown = MODEL.replace("/0/", "/2/"), b""
    command = [*QPWM, model, "--config", *ONE, "training={updates: 100000}"]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=folder, env=env, stderr=theirs, start_new_session=True
    ) as job:
        os.close(theirs)
        with suppress(OSError):  # the terminal's end
            while not re.search(rb"base/2/10 +\d+ s +\d+%", shown):
                shown += os.read(ours, 4096)
            os.killpg(job.pid, signal.SIGINT)
            while more := os.read(ours, 4096):
                shown += more
    assert job.returncode and (folder / model).with_name("checkpoint.safetensors").exists()
    assert b"run the same command to go on" in shown and b"0 of 1 jobs done" in shown
    assert not re.search(rb"Error|Traceback|failed|it/s", shown)


@pytest.mark.full
def test_a_second_run_a_dry_run_and_a_wrong_target_each_say_so(finished):
    again, dry, wrong = (
        run(finished[0], *words, "--config", *ONE)
        for words in (["table_main"], ["-n"], ["nothing"])
    )
    assert again.stderr.splitlines()[1] == "Nothing to be done." and "alignment" in again.stderr
    assert "Job stats" in dry.stdout + dry.stderr
    assert wrong.returncode and "No rule to produce nothing" in wrong.stderr


def test_of_a_failed_group_only_the_job_that_erred_is_shown(tmp_path):
    display = Display(Console(file=(shown := StringIO())))
    display.plan({i: Job(f"job-{i}", tmp_path / str(i), 1) for i in range(3)}, at_once=1)
    for i, said in enumerate(["fine", "Error: no room"]):
        (tmp_path / str(i)).write_text(said)
    for i in range(3):
        display.start(i)
    display.fail(range(3), "The scheduler's log is 7.log")
    display.fail([0])  # as Snakemake then reports each
    assert shown.getvalue().splitlines()[4:] == [
        "job-1 failed.",
        "Error: no room",
        f"Its log is {tmp_path}/1",
        "The scheduler's log is 7.log",
    ]
