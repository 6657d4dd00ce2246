"""Outputs are judged by their headers: from another folder, in a copy, and after an edit."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from qpwm.storage.files import read_header
from qpwm.study.config.loading import load_settings
from qpwm.study.storage.edition import OUTDATED
from qpwm.study.storage.frames import load_frames, save_frame
from qpwm.study.storage.headers import header_of
from qpwm.study.workflow.changes import Outputs
from tests.running import RESULTS, ROOT, as_config, planned, snakemake, stages
from tests.stages import in_process

STUDY = {
    "tasks": {"tiger": {"source": "tiger.pomdp", "horizon": 5, "episodes": 1000}},
    "definitions": {"ranking": {"objective": "ranking.py:Ranking", "coefficient": 1}},
    "domains": ["tiger"],
    "conditions": ["ranking"],
    "coefficients": "published",
    "shards": 2,
}
CONFIG = as_config(STUDY)
RUN = "runs/tiger/ranking/1/10"
MODEL, EPISODES = f"{RUN}/model.safetensors", f"{RUN}/episodes.parquet"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A study of a custom task and objective, of which Snakemake has no record."""
    folder = tmp_path_factory.mktemp("made")
    for file in ("task/tiger.pomdp", "method/ranking.py"):
        shutil.copy(ROOT / "examples" / file, folder)
    in_process(folder, "table_main", "export_heldout", config=CONFIG)
    for shards in folder.rglob("shards"):
        shutil.rmtree(shards)  # as Snakemake would have
    return folder


@pytest.fixture
def copy(made, tmp_path, monkeypatch):
    """As by a `cp -r` that happens to make every input newer than what was made from it."""
    folder = shutil.copytree(made, tmp_path / "copy", ignore=shutil.ignore_patterns(".snakemake"))
    for path in folder.rglob("*"):
        reversed_time = 2e9 - (made / path.relative_to(folder)).stat().st_mtime
        os.utime(path, (reversed_time, reversed_time))
    monkeypatch.chdir(folder)
    return folder


def changes(name, change=(), inputs=()):
    settings = load_settings({"preset": "smoke"}, STUDY, dict(change))
    return Outputs(Path(RESULTS), settings).changes(name, inputs)


def test_a_copy_with_the_same_settings_runs_nothing(copy):
    said = snakemake(copy, "table_main", "export_heldout", config=CONFIG)
    assert "Nothing to be done" in said and "Warning" not in said


def test_a_changed_setting_is_named_and_reruns_only_what_reads_it(copy):
    said = snakemake(copy, "-n", "table_main", config=[*CONFIG, "planner={iterations: 3}"])
    assert f"{EPISODES} and 2 more: planner.iterations was 1, and is now 3" in said
    assert "may overwrite" not in said  # that warning has covered what follows from them
    assert set(re.findall(r"^ *rule (\w+):", said, re.M)) == {
        "evaluate",
        "reference_policies",
        "table_main",
    }


def test_an_edit_to_the_rules_runs_nothing_again(copy):
    """As after an upgrade, when Snakemake's records hold the commands of an earlier version."""
    snakemake(copy, "table_main", "--touch", "--forceall", config=CONFIG)
    records = [path for path in copy.glob(".snakemake/metadata/**/*") if path.is_file()]
    for path in records:
        record = json.loads(path.read_text()) | {"code": "an earlier command", "params": ["1"]}
        path.write_text(json.dumps(record))
    said = snakemake(copy, "-n", "table_main", config=CONFIG)
    assert len(records) > 20 and "Nothing to be done" in said and "Warning" not in said


@pytest.mark.full
def test_outputs_are_named_before_they_are_overwritten_for_any_other_reason(copy):
    """Here a job must run for want of one output, as when a later version gives it one more."""
    (copy / RESULTS / RUN / "diagnostics.parquet").unlink()
    said = snakemake(copy, "-n", "table_main", config=CONFIG)
    assert said.index(f"may overwrite {EPISODES} and 1 more") < said.index("rule evaluate:")


@pytest.mark.parametrize(
    ("file", "stale", "current"),
    [
        ("tiger.pomdp", ["data/tiger/task.zarr", "exports/tiger-heldout.npz", MODEL], []),
        ("ranking.py", [MODEL, EPISODES], ["data/tiger/task.zarr"]),
    ],
)
def test_an_edit_is_noticed_whatever_the_time_of_the_file(copy, file, stale, current):
    (copy / file).write_text((copy / file).read_text() + "# edited\n")
    os.utime(file, (0, 0))
    for name in stale:
        (change,) = changes(name)
        assert change.startswith(file) and change.endswith("has been edited")
    assert not any(map(changes, current))


@pytest.mark.parametrize(("key", "value"), [("horizon", 6), ("tests", "ordinary")])
def test_a_tasks_settings_are_compared(copy, key, value):
    (change,) = changes("data/tiger/task.zarr", {f"tasks.tiger.{key}": value})
    assert change.startswith(f"tasks.tiger.{key} was ")


def test_a_new_policy_or_split_makes_stale_only_what_would_read_it(copy):
    names = ["data/tiger/task.zarr", "data/tiger/train/replay.zarr", MODEL, EPISODES]
    settings = load_settings({"preset": "smoke"}, STUDY)

    def stale(**change):
        tasks = {"tiger": replace(settings.tasks["tiger"], **change)}
        return list(filter(Outputs(Path(RESULTS), replace(settings, tasks=tasks)).changes, names))

    assert stale(policy="mine.py:walk") == names[1:]
    assert stale(splits={"shift": {"length": 6}}) == [EPISODES]


def test_a_table_notices_other_runs_and_runs_that_were_made_again(copy):
    other = "runs/tiger/ranking/1/11"
    inputs = [EPISODES, "yardsticks/tiger/10/yardsticks.parquet"]
    assert not changes("tables/main.csv", inputs=inputs)
    assert changes("tables/main.csv", inputs=[*inputs, f"{other}/episodes.parquet"]) == [
        f"it was made without {other}"
    ]
    (change,) = changes("tables/main.csv", inputs=["tables/main.json"])  # and none of its runs
    assert change.startswith(f"it was made with {RUN}")
    # As if the objective had been edited, and another target had then made this run again.
    rows, (settings,) = load_frames([path := Path(RESULTS, EPISODES)])
    save_frame(path, rows, {**settings, "objective_file": 1})
    assert "has since been made with other" in changes("tables/main.csv", inputs=inputs)[0]


def test_a_run_at_another_coefficient_than_the_selected_one_is_stale(copy):
    selected = shutil.copytree(Path(RESULTS, RUN), Path(RESULTS, RUN.replace("/1/", "/selected/")))
    for chosen, expected in {
        1: [],
        5: ["definitions.ranking.coefficient was 1.0, and is now 5"],
    }.items():
        save_frame(
            Path(RESULTS, "selection/ranking.parquet"), pd.DataFrame(), {"coefficient": chosen}
        )
        assert changes(f"{selected.relative_to(RESULTS)}/model.safetensors") == expected


def test_the_outputs_of_an_earlier_release_are_compared_too(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/stored/formats-1.zip") as archive:
        archive.extractall(tmp_path)
    names = ["data/keybox/train/pairs.zarr", "runs/keybox/tr/0.5/10/model.safetensors"]
    same, other = (
        Outputs(tmp_path, load_settings({"preset": "smoke", "data_seed": seed})) for seed in (0, 1)
    )
    assert [same.changes(name) for name in names] == [[], [OUTDATED]]
    reseeded = "data_seed was 0, and is now 1"
    assert [other.changes(name) for name in names] == [[reseeded], [reseeded, OUTDATED]]


def test_a_damaged_file_is_left_to_the_job_that_loads_it(copy):
    names = [MODEL, EPISODES, "exports/tiger-heldout.npz", "tables/main.json"]
    for path in (Path(RESULTS, name) for name in names):
        assert header_of(path)
        path.write_bytes(path.read_bytes()[:50])
        assert header_of(path) is None


@pytest.mark.full
def test_two_folders_take_turns_on_the_same_results(copy, tmp_path):
    """Each then has records of files that the other has replaced."""
    other = shutil.copytree(copy, tmp_path / "other", ignore=shutil.ignore_patterns(RESULTS))
    command = [sys.executable, "-c", "from qpwm.cli.main import main; main()", "run", "table_main"]
    command += ["--config", "preset=smoke", f"results={copy / RESULTS}", *CONFIG]

    def run(folder, replicates):
        setting = f"evaluation.replicates={replicates}"
        done = subprocess.run([*command, setting], cwd=folder, capture_output=True, text=True)
        table = read_header(copy / RESULTS / "tables/main.json", "report")
        assert done.returncode == 0 and table["replicates"] == replicates
        return done.stderr

    said = run(copy, 50)
    assert said.index("replicates was 200, and is now 50") < said.index("Starting table_main")
    assert "1 job done" in run(other, 60)
    assert "Nothing to be done" in run(copy, 60)
    assert "replicates was 60, and is now 50" in run(copy, 50)


@pytest.mark.full
def test_in_a_copy_what_follows_from_a_forced_job_is_still_run(copy):
    snakemake(copy, f"{RESULTS}/yardsticks/tiger/10/yardsticks.parquet", "--force", config=CONFIG)
    assert set(stages(planned(copy, "table_main", *CONFIG))) == {"table_main"}


@pytest.mark.full
def test_outputs_can_be_kept_but_not_silently(copy):
    config = [*CONFIG, "data_seed=1"]
    said = snakemake(copy, "table_main", "--rerun-triggers", "mtime", config=config)
    assert "data_seed was 0, and is now 1" in said and "Nothing to be done" in said
