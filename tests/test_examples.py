"""The ways in, each run from a copy of its folder under examples/, at the smoke preset."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import torch

import qpwm
from qpwm.storage.arrays import load
from qpwm.tasks.task import Task
from tests.running import FULL, RESULTS, ROOT, in_full, snakemake
from tests.shortcuts import few_draws, few_seeds, little_work  # noqa: F401
from tests.stages import in_process, run_workflow

QPWM = [sys.executable, "-c", "from qpwm.cli.main import main; main()"]
TINY = ["histories={train: 60, heldout: 30}", "beliefs={particles: 20}", "responses={rollouts: 4}"]

# It holds for the jobs that run in this process, so not for those of `./check --full`.
pytestmark = pytest.mark.usefixtures("little_work")


def run(folder, *command):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=one_thread, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copied(name, tmp_path_factory):
    return shutil.copytree(ROOT / "examples" / name, tmp_path_factory.mktemp("my work") / name)


def table(folder, name):
    rows = pd.read_csv(folder / RESULTS / f"tables/{name}.csv")
    return rows.set_index(["quantity", "domain", "condition"]).sort_index()["value"]


@pytest.fixture(scope="module")
def method(tmp_path_factory):
    folder = copied("method", tmp_path_factory)
    run_workflow(
        folder, "table_main", "export_train", "export_heldout", "--configfile", "method.yaml"
    )
    return folder


@pytest.fixture(scope="module")
def exports(method):
    return [method / RESULTS / f"exports/gridworld-{part}.npz" for part in ("train", "heldout")]


def iqd_in(printed):
    return float(printed.partition("\nIQD ")[2].split()[0])


def iqd_of(folder, heldout):
    return iqd_in(run(folder, *QPWM, "iqd", heldout, "latents.npy"))


def test_your_method_stands_beside_qp(method):
    main = table(method, "main")
    assert 0 < main["iqd", "gridworld", "ranking"].item() != main["iqd", "gridworld", "base"].item()
    assert main["contrast_points", "gridworld", "qp-minus-ranking"].notna().sum() == 3


@pytest.mark.full
def test_an_edit_of_your_method_retrains_it_alone(method):
    with (method / "ranking.py").open("a") as file:
        file.write("# edited\n")
    plan = snakemake(method, "-n", "table_main", "--configfile", "method.yaml")
    assert set(re.findall(r"benchmarks/train/runs/gridworld/(\w+)", plan)) == {"ranking"}


@pytest.mark.parametrize("options", ["", *in_full("--paper")])
def test_your_model_is_measured_and_our_loss_trains_a_better_one(
    exports, tmp_path_factory, options
):
    model, loss = copied("model", tmp_path_factory), copied("loss", tmp_path_factory)
    run(model, sys.executable, "encode.py", exports[1], "latents.npy")
    compiled = ["--compile"] if FULL and shutil.which("g++") else []
    flags = "--updates", "150", "--autocast", *compiled, *options.split()
    said = run(loss, sys.executable, "train.py", *exports, *flags)
    assert iqd_in(said) == iqd_of(loss, exports[1]) < 0.35 < iqd_of(model, exports[1])
    assert (torch.load(loss / "gru.pt")["quotient"].get("scale", 1) != 1) == bool(options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            ["tasks={drift: {bandwidth: 0.001, tests: ordinary}}", "beliefs={particles: 2}"],
            r"filter lost \d+ of 30 histories",
        ),
        ([f"tasks={{drift: {{source: '{ROOT}/tests/cues.py:HiddenSign'}}}}"], "are unreliable"),
    ],
)
def test_the_workflow_gives_no_distances_that_are_known_to_be_wrong(
    tmp_path_factory, changes, message
):
    folder = copied("task", tmp_path_factory)
    config = [*TINY, "domains=[drift]", *changes]
    with pytest.raises(qpwm.QpwmError, match=message):
        in_process(folder, "export_heldout", "--configfile", "tasks.yaml", config=config)
    assert not list(folder.rglob("profiles.zarr"))


def test_a_failed_calibration_travels_with_the_export(tmp_path_factory):
    folder = copied("task", tmp_path_factory)
    more = "tasks={maze: {tests: ordinary}}", "domains=[maze,probed-maze]", "shards=2"
    targets = "export_heldout", "table_calibration"
    run_workflow(folder, *targets, "--configfile", "tasks.yaml", config=[*TINY, *more])
    latents, said = np.random.default_rng(0).normal(size=(30, 8)), {}
    for name in ("maze", "probed-maze"):
        export = qpwm.load_histories(folder / RESULTS / f"exports/{name}-heldout.npz")
        said[name] = " ".join(qpwm.score(latents, export).warnings)
    assert said["maze"].startswith("The tests fail calibration") and said["probed-maze"] == ""
    assert (folder / RESULTS / "tables/calibration.md").read_text().count("TESTS MISS") == sum(
        "fail calibration" in one for one in said.values()
    )


@pytest.mark.full
def test_your_tasks_go_through_the_whole_workflow(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(folder := copied("task", tmp_path_factory))
    sweep = {"coefficients": "selected", "selection": "{domains: [tiger]}"}
    config = [*TINY, *(f"{key}={value}" for key, value in sweep.items())]
    output = snakemake(folder, "--configfile", "tasks.yaml", config=config)
    assert output.index("core-minutes to filter") < output.index("logs/posteriors/drift")

    main = table(folder, "main")
    assert set(main["return"].index.unique("domain")) == {"tiger", "drift"}
    assert set(main["success"].index.unique("domain")) == {"probed-maze"}
    assert main["return", "tiger", "solver"].item() > 0 > main["return", "tiger", "random"].item()
    assert table(folder, "selection")["scaled_return", "tiger", "qp"].min() == 0
    verdicts = (folder / RESULTS / "tables/calibration.md").read_text()
    assert "probed-maze, over" in verdicts and "tiger, over 31 beliefs" in verdicts
    assert "TESTS MISS" not in verdicts  # either side of a threshold, Tiger's beliefs are close
    episodes = pd.read_parquet(folder / RESULTS / "episodes.parquet")
    assert episodes["success"].notna().equals(episodes["domain"] == "probed-maze")
    agent = qpwm.load_agent(folder / RESULTS / "runs/tiger/qp/selected/10")
    assert agent.act(np.zeros(2)) in range(3)

    assert set(episodes.query("split == 'shift'")["domain"]) == {"probed-maze"}
    assert set(table(folder, "reliability")["split_half_r"].index.unique("domain")) == {"drift"}
    assert set(table(folder, "memory").index.unique("domain")) == {"probed-maze"}
    assert len(table(folder, "association")) == 2 * 3 * 3  # rankings, subsets and splits
    page = (folder / RESULTS / "report/index.html").read_text()
    assert "Not applicable to drift" in page and "Not applicable to tiger" in page

    # Another split plays the models again, and another policy trains them again.
    def again(change):
        plan = snakemake(
            folder, "-n", "table_main", "--configfile", "tasks.yaml", config=[*config, change]
        )
        return set(re.findall(r"benchmarks/(\w+)/(?:runs/)?probed-maze", plan))

    assert again("tasks={probed-maze: {splits: {far: {length: 9}}}}") == {
        "splits",
        "evaluate",
        "yardsticks",
    }
    assert again("tasks={probed-maze: {policy: null}}") == {"replay", "train", "evaluate"}


def test_your_backbone_is_trained_planned_with_and_scored(method, tmp_path_factory):
    folder = copied("backbone", tmp_path_factory)
    shutil.copytree(method / RESULTS / "data", folder / RESULTS / "data")
    run_workflow(folder, "table_main", "table_losses", "--configfile", "backbone.yaml")
    main = table(folder, "main")
    assert (
        main["alignment", "gridworld", "lstm-stress"].item()
        > main["alignment", "gridworld", "lstm"].item()
    )
    assert main["success", "gridworld", "lstm"].notna().sum() == 3
    with chdir(folder):
        assert qpwm.load_agent(f"{RESULTS}/runs/gridworld/lstm/0/10").act(np.zeros(4)) in range(5)


@pytest.mark.full
def test_every_audit_runs_on_a_custom_task_or_says_why_not(tmp_path_factory):
    folder = copied("task", tmp_path_factory)
    config = [
        *TINY,
        "domains=[probed-maze,drift]",
        "conditions=[base,tr,md,bds,qp]",
        "planner={horizon: 1}",
        "memory={depth: 2}",
    ]
    targets = "table_target_fit", "table_reliability", "table_memory", "table_association"
    run_workflow(folder, *targets, "--configfile", "tasks.yaml", config=config)
    fit, memory = table(folder, "target_fit"), (folder / RESULTS / "tables/memory.md").read_text()
    assert fit["posterior_nll"].notna().sum() == 4 and fit["decode_rmse"].notna().sum() == 4
    assert set(fit["response_tv"].index.unique("domain")) == {"probed-maze", "drift"}
    assert "Not applicable to drift: The memory audit needs a finite task" in memory
    assert "probed-maze, qp (a constant guess recovers" in memory
    assert list(table(folder, "reliability")["split_half_r"].index.unique("domain")) == ["drift"]
    assert "probed-maze" in (folder / RESULTS / "tables/association.md").read_text()
    assert set(
        pd.read_parquet(next(folder.rglob("probed-maze/qp/*/10/episodes.parquet")))["split"]
    ) == {"id", "shift"}
    run_workflow(
        folder,
        "table_memory",
        "figure_memory",
        "--configfile",
        "tasks.yaml",
        "--force",
        config=[*config, "domains=[drift]"],
    )
    assert table(folder, "memory").empty and (folder / RESULTS / "figures/memory.png").exists()


@pytest.mark.full
def test_gymnasium_ids_with_any_actions_go_through_the_workflow(tmp_path):
    tasks = (
        "{swing: {source: Pendulum-v1, horizon: 6, episodes: 50, arguments: {g: 9.5}}, "
        "cards: {source: popgym-RepeatFirstEasy-v0, horizon: 4, episodes: 50}}"
    )
    config = [
        *TINY,
        f"tasks={tasks}",
        "domains=[swing,cards]",
        "conditions=[tr,qp-stress,tdmpc-value]",
        "coefficients=published",
    ]
    run_workflow(tmp_path, "table_main", "table_calibration", "export_heldout", config=config)
    assert table(tmp_path, "main")["return"].notna().sum() == 8
    assert (
        load(tmp_path / RESULTS / "data/swing/task.zarr", Task).simulator.arguments == '{"g": 9.5}'
    )
    action = qpwm.load_agent(tmp_path / RESULTS / "runs/swing/tr/0.5/10").act([1, 0, 0])
    assert action.shape == (1,) and abs(action) <= 2
    assert (
        qpwm.load_histories(tmp_path / RESULTS / "exports/swing-heldout.npz")
        .padded([0, 1])
        .actions.ndim
        == 3
    )
