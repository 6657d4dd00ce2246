"""The real workflow at the smoke preset, in a folder whose name needs quoting."""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import gymnasium
import pandas as pd
import pytest
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.config import load_settings
from qpwm.store.tensors import load_tensors
from qpwm.study import layout
from qpwm.study.jobs import REPORTS, jobs_for
from tests.conftest import CONDITIONS

ROOT = Path(__file__).parents[1]
RESULTS = "it's here"


def snakemake(folder, *arguments, config=(), check=True):
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "--cores", "2"]
    command += [*arguments, "--config", "preset=smoke", f"results={RESULTS}", *config]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout + done.stderr


def planned(folder, target, *config):
    """The jobs of a dry run by rule, with all training rules as one."""
    rules = re.findall(
        r"^(?:local)?rule (\w+):", snakemake(folder, "-n", target, config=config), re.M
    )
    return Counter(
        re.sub(r"^train_.*", "train", r) for r in rules if r not in ("all", "quickstart")
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study")
    snakemake(folder, "quickstart", "all")
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return folder / RESULTS


def test_every_output_log_and_benchmark_exists(results):
    for file in (file for name in REPORTS for file in layout.report_files(name)):
        assert (results / file).stat().st_size > 100
    logs, benchmarks = (
        {path.relative_to(results / kind).with_suffix("") for path in (results / kind).rglob(glob)}
        for kind, glob in [("logs", "*.log"), ("benchmarks", "*.tsv")]
    )
    assert logs == benchmarks and len(logs) > 60
    assert not list(results.rglob("checkpoint*")) and not list(results.rglob(".partial*"))


def test_the_main_table_joins_the_published_one(results):
    ours = pd.read_csv(results / "quickstart/tables/main.csv")
    published = pd.read_csv(ROOT / "config/published.csv")
    assert list(ours.columns[:7]) == list(published.columns)
    assert len(ours.merge(published, on=list(published.columns[:4]), validate="1:1")) == 13
    assert "wiring only" in (results / "quickstart/tables/main.md").read_text()

    episodes = pd.read_parquet(results / "episodes.parquet")
    assert len(episodes) == len(CONDITIONS) * 2 * 3 * 8
    assert episodes.groupby(["split", "seed", "episode"])["cued"].nunique().max() == 1
    table = ours.query("quantity == 'success'").set_index(["condition", "split"])["value"]
    means = episodes.groupby(["condition", "split"])["success"].mean()
    assert table[means.index].tolist() == pytest.approx(means.tolist())


def test_tuning_runs_play_no_test_split(results):
    tuning = pd.concat(map(pd.read_parquet, results.glob("kl-*/*/*/*/*/episodes.parquet")))
    assert set(tuning["split"]) == {"validation"} and set(tuning["kl_weight"]) == {0.1, 1}


def test_heldout_profiles_come_from_other_rollouts(results):
    train, heldout = (
        {row.tobytes() for row in qpwm.load_profiles(path).frequencies}
        for path in sorted(results.glob("data/gridworld/*/profiles.zarr"), reverse=True)
    )
    assert heldout - train and heldout & train  # only a certain belief responds without noise


@pytest.mark.parametrize(
    ("config", "rules"),
    [
        ("data_seed=0", set()),
        ("compute={stack: 1, threads: 2, device: cpu, checkpoint_seconds: 1}", set()),
        ("evaluation={replicates: 50}", {"table_main"}),
        ("planner={iterations: 3}", {"evaluate", "yardsticks", "table_main"}),
        ("pairs={heldout: 50}", {"pairs", "evaluate", "table_main"}),
        ("training={updates: 40}", {"train", "evaluate", "table_main"}),
    ],
)
def test_a_changed_setting_reruns_only_what_reads_it(folder, config, rules):
    assert set(planned(folder, "table_main", config)) == rules


def test_a_second_run_does_nothing(folder):
    assert "Nothing to be done" in snakemake(folder, "quickstart", "all")


def test_a_misspelt_key_fails_before_any_job(tmp_path):
    output = snakemake(tmp_path, config=["training={updats: 5}"], check=False)
    assert "Unknown key 'training.updats'. Did you mean 'training.updates'?" in output
    assert "Traceback" not in output and not (tmp_path / RESULTS).exists()


@pytest.mark.parametrize(
    ("target", "overrides"),
    [
        ("all", {}),
        ("quickstart", {"seeds": [5, 6, 7, 8, 9], "quickstart": {"seeds": 3}}),
        ("episodes", {"conditions": ["base"]}),
        ("table_histories", {}),
    ],
)
def test_the_estimate_counts_the_jobs_that_snakemake_plans(tmp_path, target, overrides):
    jobs = jobs_for(load_settings({"preset": "smoke"}, overrides), target)
    rules = planned(tmp_path, target, *(f"{k}={json.dumps(v)}" for k, v in overrides.items()))
    assert (len(jobs.training), len(jobs.evaluation)) == (rules["train"], rules["evaluate"])
    assert jobs.data.total() + sum(map(len, jobs[1:])) == rules.total()


def test_the_estimate_command_prints_jobs_hours_and_disk():
    arguments = ["estimate", "quickstart", "--config", "preset=smoke", "conditions=[base,qp]"]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    jobs, hours, megabytes = map(float, re.search(r"^total(.*)", output, re.M)[1].split())
    assert jobs == 23 and hours > 0 and megabytes > 0


def test_a_loaded_agent_acts_in_the_real_environment(results):
    def episode(agent):
        env, actions, over = gymnasium.make("qpwm/GridWorld-v0", split="id"), [], False
        observation, _ = env.reset(seed=0)
        agent.reset()
        while not over:
            actions.append(agent.act(observation))
            observation, _, *ends, _ = env.step(actions[-1])
            over = any(ends)
        return actions

    first, second = (qpwm.load_agent(results / "runs/gridworld/md/1/10") for _ in range(2))
    assert episode(first) == episode(second)
    first.act([1, 1, 1, 1])
    assert episode(first) == episode(second)  # reset forgets everything
    with pytest.raises(qpwm.QpwmError, match="one observation of 4 numbers"):
        first.act([0, 0])


def test_a_killed_training_job_resumes_to_the_same_weights(results, tmp_path):
    settings = load_settings({"preset": "smoke", "training.updates": 300})
    recipe = layout.as_json(layout.recipe(settings, layout.TERMINAL, "qp"))
    command = [sys.executable, ROOT / "workflow/scripts/train.py", results / "data/gridworld"]
    command += ["qp", recipe, "--checkpoint-seconds", "0", "--device", "cpu"]
    killed, whole = tmp_path / "killed/10", tmp_path / "whole/10"
    with subprocess.Popen([*command, killed], stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not (killed / "checkpoint.safetensors").exists():
            time.sleep(0.01)
        job.kill()
    assert "Resuming from update" in subprocess.check_output([*command, killed], text=True)
    subprocess.check_output([*command, whole])
    for name in ("snapshots.safetensors", "losses.parquet"):
        assert (killed / name).read_bytes() == (whole / name).read_bytes()
    assert load_tensors(killed / "model.safetensors", "model")[1]["seed"] == 10


def test_exact_responses_are_an_option(tmp_path):
    path = f"{RESULTS}/data/gridworld/train/profiles.zarr"
    snakemake(tmp_path, path, config=["responses={exact: true}"])
    frequencies = qpwm.load_profiles(tmp_path / path).frequencies
    assert {round(3 * f, 4) for f in set(frequencies.ravel().tolist())} == {0, 1, 3}
