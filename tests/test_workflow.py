"""Snakemake itself: one small real workflow, in a folder whose name needs quoting, and dry runs."""

import re
from collections import Counter

import numpy as np
import pytest
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.config import load_settings
from qpwm.domains import SUITE
from qpwm.study import estimate, layout, timings
from qpwm.study.jobs import jobs_for
from qpwm.study.targets import METHODS
from tests.conftest import VARIANTS
from tests.running import RESULTS, SMALL, as_config, in_full, planned, snakemake, stages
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
    settings = load_settings({"results": str(tmp_path)})
    assert set(SUITE) - set(layout.runnable(settings, named=False).domains) == {"miniworld"}
    assert "apt-get install libegl1" in capsys.readouterr().err
    assert layout.runnable(settings, named=True) == settings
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


@pytest.mark.parametrize(
    ("target", "overrides"),
    [
        ("all", {"domains": ["keybox"], "conditions": ["qp"], "coefficients": "published"}),
        *in_full(
            ("all", {}),
            (
                "quickstart",
                {
                    "seeds": [5, 6, 7, 8, 9],
                    "quickstart": {"seeds": 3, "domain": "visual-gridworld"},
                },
            ),
            ("episodes", {"conditions": ["base"]}),
            ("table_histories", {"shards": 3}),
        ),
    ],
)
def test_the_estimate_counts_the_jobs_that_snakemake_plans(tmp_path, target, overrides):
    settings = load_settings({"preset": "smoke"}, overrides)
    jobs = jobs_for(layout.runnable(settings, named=False), target)
    assert {job.name for job in jobs} == planned(tmp_path, target, *as_config(overrides))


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
    others = set(VARIANTS) - {"qp-sqrt", "qp-l1", "bisimulation", "qp-anchored"}
    assert terminal == dict.fromkeys(METHODS, 60) | dict.fromkeys(others, 10)
    assert stages(jobs)["evaluate"] == len(models)


@pytest.mark.full
def test_a_table_plans_only_what_it_needs(tmp_path):
    jobs = planned(tmp_path, "table_calibration", "coefficients=published")
    audited = "gridworld", "keybox", "cartpole"
    assert {job for job in jobs if job.startswith(("train", "evaluate", "audit"))} == {
        name for d in audited for name in (f"train/runs/{d}/tr/0.5/10", f"audit/calibration/{d}")
    }
    assert {part for job in jobs for part in job.split("/")} & set(SUITE) == set(audited)
    assert all("cartpole" in job for job in jobs if "heldout" in job or "oracle" in job)
    # With the sweep, it adds TR's and no other method's.
    swept = planned(tmp_path, "table_calibration") - jobs
    assert "select/tr" in swept and all(re.search("/tr(/|$)", job) for job in swept)
    assert "train" not in stages(planned(tmp_path, "table_reliability"))


def test_the_estimate_adds_up_its_timings_and_comes_near_the_real_disk(small, monkeypatch):
    """With a clock by which all that is timed takes 36 seconds, or a hundredth of an hour."""
    monkeypatch.setattr(estimate, "seconds_of", lambda work: 36)
    monkeypatch.setattr(timings, "_typical_seconds", lambda work: 36)
    arguments = ["estimate", "quickstart", "--config", "preset=smoke", *SMALL]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    rows = re.findall(r"^([a-z, ]+?) +(\d+) +([\d.]+) +([\d.]+)$", output, re.M)
    *each, (jobs, hours, megabytes) = np.array([row[1:] for row in rows], float)
    assert rows[1][:3] == ("train", "2", "0.620")  # two starts, and 30 updates after each
    assert hours == pytest.approx(np.sum(each, axis=0)[1], abs=0.003)
    assert jobs == len(list((small / RESULTS).rglob("*.log"))) == 20
    on_disk = sum(path.stat().st_size for path in (small / RESULTS).rglob("*") if path.is_file())
    assert 1 / 3 < megabytes * 1e6 / on_disk < 3


def test_exact_responses_are_an_option(tmp_path):
    path = f"{RESULTS}/data/gridworld/train/profiles.zarr"
    run_workflow(tmp_path, path, config=["responses={exact: true}"])
    frequencies = qpwm.load_profiles(tmp_path / path).responses
    # Three goals make every chance a number of thirds, which ten rollouts could not give.
    assert {round(3 * f, 4) for f in set(frequencies.ravel().tolist())} == {0, 1, 2, 3}
