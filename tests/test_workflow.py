"""Snakemake itself: one small real workflow, in a folder whose name needs quoting, and dry runs."""

import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.parsing import read_argument
from qpwm.study.config.loading import load_settings
from qpwm.study.config.suite import METHODS, SUITE
from qpwm.study.storage.tensors import load_tensors
from qpwm.study.workflow import estimate, layout
from qpwm.study.workflow.costs import request
from tests.running import RESULTS, SMALL, planned, snakemake, stages
from tests.stages import in_process, run_workflow


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    snakemake(folder := tmp_path_factory.mktemp("a study"), "quickstart", config=SMALL)
    return folder


def test_the_scripts_give_in_process_what_they_give_as_jobs(small, tmp_path):
    in_process(tmp_path, "quickstart_table_main", config=SMALL)
    ours, real = (f / RESULTS / "quickstart/tables/main.csv" for f in (tmp_path, small))
    assert ours.read_text() == real.read_text() and len(real.read_text().splitlines()) > 50


def test_a_change_of_the_planner_trains_nothing_again(small):
    jobs = planned(small, "quickstart", *SMALL, "planner={iterations: 3}")
    assert set(stages(jobs)) == {"evaluate", "yardsticks", "quickstart"}


def test_without_gl_the_other_five_domains_run(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(layout, "has_gl", lambda: False)
    settings = load_settings({"preset": "paper", "results": str(tmp_path)})
    assert set(SUITE) - set(layout.runnable(settings, named=False).domains) == {"miniworld"}
    assert "apt-get install libegl1" in capsys.readouterr().err
    assert layout.runnable(settings, named=True) == settings
    for named, asked in [(False, settings), (True, replace(settings, domains=["gridworld"]))]:
        assert set(SUITE) - set(layout.runnable(asked, named).selection.domains) == {"miniworld"}
    (tmp_path / "data/miniworld/task.zarr").mkdir(parents=True)  # only compiling needs GL
    assert layout.runnable(settings, named=False) == settings


@pytest.mark.full
def test_a_repeated_key_fails_before_any_job(tmp_path):
    (tmp_path / "mine.yaml").write_text("seeds: [1]\ndata_seed: 3\nseeds: [2]\n")
    output = snakemake(tmp_path, "--configfile", "mine.yaml", check=False)
    assert "'seeds' is set twice, on lines 1 and 3" in output and "Traceback" not in output


def test_a_misspelt_key_fails_before_any_job(tmp_path):
    output = snakemake(tmp_path, config=["training={updats: 5}"], check=False)
    assert "Unknown key 'training.updats'. Did you mean 'training.updates'?" in output
    assert "Traceback" not in output and not (tmp_path / RESULTS).exists()


@pytest.mark.full
def test_a_dry_run_of_the_paper_has_600_tuning_and_300_terminal_models(tmp_path):
    jobs = planned(tmp_path, "all", "preset=paper", f"domains=[{','.join(SUITE)}]")
    models = [
        (series, domain, condition)
        for _, series, domain, condition, _, seeds in (
            j.split("/") for j in jobs if j[:6] == "train/"
        )
        for _ in seeds.split("_")
    ]
    assert Counter(c for s, _, c in models if s == "sweep") == dict.fromkeys(METHODS[2:], 150)
    terminal = Counter(c for s, d, c in models if s == "runs" and d in SUITE)
    s = load_settings({"preset": "paper"})
    others = {*s.controls.conditions, *s.architecture.conditions} - set(METHODS)
    assert terminal == dict.fromkeys(METHODS, 60) | dict.fromkeys(others, 10)
    assert stages(jobs)["evaluate"] == len(models)


@pytest.mark.full
def test_a_table_plans_only_what_it_needs(tmp_path):
    jobs = planned(tmp_path, "table_visited_calibration", "coefficients=published")
    audited = "gridworld", "keybox", "cartpole"
    assert {job for job in jobs if job.startswith(("train", "evaluate", "audit"))} == {
        name
        for d in audited
        for name in (f"train/runs/{d}/tr/0.5/10", f"audit/visited_calibration/{d}")
    }
    assert {part for job in jobs for part in job.split("/")} & set(SUITE) == set(audited)
    assert all("cartpole" in job for job in jobs if "heldout" in job or "oracle" in job)
    # With the sweep, it adds TR's and no other method's.
    swept = planned(tmp_path, "table_visited_calibration") - jobs
    assert "select/tr" in swept and all(re.search("/tr(/|$)", job) for job in swept)
    assert "train" not in stages(planned(tmp_path, "table_reliability"))


def test_the_estimate_has_the_jobs_of_a_real_run_and_comes_near_its_disk(
    small, monkeypatch, tmp_path
):
    def estimated(slowness):
        monkeypatch.setattr(estimate, "slowness", lambda: slowness)
        arguments = [
            "estimate",
            "quickstart",
            "--config",
            "preset=smoke",
            "compute.device=cpu",
            *SMALL,
        ]
        output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
        return np.array(re.findall(r"^[a-z, ]+? +(\d+) +([\d.]+) +([\d.]+)$", output, re.M), float)

    monkeypatch.chdir(tmp_path)
    *each, (jobs, hours, megabytes) = estimated(100)
    assert hours == pytest.approx(np.sum(each, axis=0)[1], abs=0.003)
    assert estimated(300)[-1, 1] == pytest.approx(3 * hours, rel=0.01)
    assert jobs == len(list((small / RESULTS).rglob("*.log"))) == 20
    on_disk = sum(path.stat().st_size for path in (small / RESULTS).rglob("*") if path.is_file())
    assert 1 / 3 < megabytes * 1e6 / on_disk < 3 and not list(tmp_path.iterdir())


def test_a_clusters_requests_cover_the_jobs_of_a_real_run(small):
    settings = load_settings({"preset": "smoke"}, *map(read_argument, SMALL))
    files = list((folder := small / RESULTS / "benchmarks").rglob("*.tsv"))
    for path in files:
        asked = request(settings, path.relative_to(folder).with_suffix("").as_posix(), 1)
        used = pd.read_table(path).fillna(0).iloc[0]  # a very short job is never sampled
        assert used["max_rss"] < asked.mem_mb and used["cpu_time"] < 60 * asked.runtime
    assert len(files) == 20


def test_the_estimate_bounds_what_growing_grids_add(monkeypatch):
    def estimated(candidates, grow):
        jobs = [f"train/sweep/gridworld/qp/{c}/0_1" for c in candidates] + ["compile/gridworld"]
        monkeypatch.setattr(estimate, "planned_jobs", lambda *_: jobs)
        settings = f"selection={{candidates: {candidates}, grow: {grow}}}", "compute.device=cpu"
        output = CliRunner().invoke(app, ["estimate", "--config", *settings]).output
        hours = re.findall(r"(?:^sweep +\d+ +|the sweep takes )([\d.]+)", output, re.M)
        return [float(one) for one in hours]

    monkeypatch.setattr(estimate, "slowness", lambda: 100)
    (grown,) = estimated([0.001, 0.01, 0.1, 1, 10], grow=0)
    assert sum(estimated([0.1, 1, 10], grow=2)) == pytest.approx(grown, rel=0.01)
    assert len(estimated([1], grow=2)) == 1  # a single candidate is no edge


def test_other_shards_leave_a_finished_build_alone(small):
    assert not planned(small, "quickstart", *SMALL, "shards=3")
    rebuilt = planned(small, "quickstart", *SMALL, "shards=3", "responses={rollouts: 7}")
    assert "responses/gridworld/train/2-of-3" in rebuilt


@pytest.mark.full
def test_a_new_candidate_retrains_only_if_it_wins(small, tmp_path):
    folder, config = (
        shutil.copytree(small, tmp_path / "copy"),
        ["domains=gridworld", "conditions=qp"],
    )
    model = folder / RESULTS / "runs/gridworld/qp/selected/10/model.safetensors"

    def run(*candidates):
        selection = f"selection={{domains: [gridworld], candidates: {list(candidates)}}}"
        said = snakemake(
            folder, "episodes", "--logger", "qpwm", "--quiet", "rules", config=[*config, selection]
        )
        assert "jobs done in" in said and said.endswith("episodes.parquet\n")
        played = (model.parent / "episodes.parquet").stat().st_mtime
        return (
            load_tensors(model, "model")[1]["condition"]["coefficient"],
            model.stat().st_mtime,
            played,
        )

    # So small a change makes the same model, and a tie goes to the smaller coefficient.
    first = run(1.000000001)
    assert run(1.000000001, 1.000000002) == first
    assert len(list((folder / RESULTS).glob("sweep/gridworld/qp/*/0/episodes.parquet"))) == 2
    retrained = run(1, 1.000000001, 1.000000002)
    assert retrained[0] == 1 and retrained[1] > first[1] and retrained[2] > first[2]


def test_exact_responses_are_an_option(tmp_path):
    path = f"{RESULTS}/data/gridworld/train/profiles.zarr"
    run_workflow(tmp_path, path, config=["responses={exact: true}"])
    frequencies = qpwm.load_profiles(tmp_path / path).responses
    # Three goals make every chance a number of thirds, which ten rollouts could not give.
    assert {round(3 * f, 4) for f in set(frequencies.ravel().tolist())} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("candidates", "chosen", "added"),
    [([0.1, 1, 5], 0.1, 0.01), ([5, 1], 5, 50), ([0.1, 1, 5], 1, None), ([0, 1], 0, None)],
)
def test_only_a_choice_at_an_edge_adds_a_candidate(candidates, chosen, added):
    assert layout.next_candidate(candidates, chosen) == added


@pytest.mark.full
def test_the_grid_grows_while_its_edge_wins_and_then_nothing_runs_again(small, tmp_path):
    """So small a coefficient changes no model, and a tie goes to the smallest."""
    folder = shutil.copytree(small, tmp_path / "copy")
    selection = (
        "selection={domains: [gridworld], candidates: [1.0e-20, 1.0e-19], by: area, grow: 2}"
    )
    config = ["domains=gridworld", "conditions=qp", selection]
    snakemake(folder, "table_selection", "episodes", config=config)
    swept = {float(one.name) for one in (folder / RESULTS / "sweep/gridworld/qp").iterdir()}
    played = pd.read_parquet(folder / RESULTS / "sweep/gridworld/qp/1e-21/0/episodes.parquet")
    assert played["update"].value_counts().to_dict() == {15: 8, 30: 8}
    assert swept == {1e-19, 1e-20, 1e-21, 1e-22}
    model = folder / RESULTS / "runs/gridworld/qp/selected/10/model.safetensors"
    assert load_tensors(model, "model")[1]["condition"]["coefficient"] == 1e-22
    assert "at an edge of the grid" in (folder / RESULTS / "tables/selection.md").read_text()
    assert not planned(folder, "table_selection", *config)
