"""The cost model: its table, its sums, and a cluster's requests against measured jobs."""

import pandas as pd
import pytest

from qpwm.study.config.loading import PRESETS, load_settings
from qpwm.study.storage.study import load_study
from qpwm.study.workflow import costs
from qpwm.study.workflow.costs import PROBE, cost, rates, request
from qpwm.study.workflow.estimate import planned_jobs
from qpwm.study.workflow.work import work_of
from tests.running import ROOT

TEN = "_".join("0123456789")
MIB = 2**20 / 1e6


def jobs_of_every_kind(settings):
    for domain in settings.domains:
        for stage in ("replay", "posteriors", "responses", "pairs", "export"):
            yield f"{stage}/{domain}/train"
        yield from (f"{stage}/{domain}" for stage in ("compile", "histories", "vae", "oracle"))
        yield from (f"train/runs/{domain}/{name}/1/0_1" for name in settings.definitions)
        yield from (f"evaluate/{series}/{domain}/qp/1/0" for series in ("runs", "sweep", "kl-1"))
        yield from (f"responses/{domain}/train/0-of-4", f"yardsticks/{domain}/0")
        yield from (f"audit/{name}/{domain}" for name in ("memory", "reliability", "a-new-one"))
    yield from ("table_new", "quickstart/figure_new", "select/qp")
    yield "agents/corridor/300000/plain/10"


def test_every_count_has_a_rate_and_every_rate_a_count():
    settings = load_settings({"preset": "paper"})
    counted = {name for job in jobs_of_every_kind(settings) for name in work_of(settings, job)}
    measured = {name for of_resource in rates().values() for name in of_resource}
    unmeasured = {*costs._MEMORY_MB, *costs._DISK_MB, *costs._GPU_LAUNCH_SECONDS}
    assert counted - unmeasured - {"environment steps"} == measured - {PROBE}
    assert all(rate > 0 for of_resource in rates().values() for rate in of_resource.values())


def test_a_cost_is_the_start_up_and_each_count_at_its_rate(monkeypatch):
    seconds = {"jobs": 1, "imports": 2, "VAE frames": 0.01}
    table = {"seconds": seconds, "memory_mb": {"jobs": 50, "torch": 200}, "disk_mb": {"jobs": 1}}
    monkeypatch.setattr(costs, "rates", lambda: table)
    settings = load_settings({"vae": {"frames": 100, "epochs": 4}})
    assert cost(settings, "vae/miniworld") == (1 + 2 + 4, 250, 1)
    assert cost(settings, "table_new") == (1 + 2, 250, 1)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_request_is_well_above_the_cost_and_fits_a_node(preset):
    settings = load_settings({"preset": preset, "compute.device": "cpu"})
    for job in jobs_of_every_kind(settings):
        expected, asked = cost(settings, job), request(settings, job, 1)
        assert expected.memory_mb + 1000 < asked.mem_mb < 64_000
        assert asked.runtime >= min(4 * expected.seconds / 60, settings.cluster.max_minutes)


@pytest.mark.parametrize(
    ("overrides", "job", "mib"),
    [
        ({"preset": "laptop"}, "train/runs/gridworld/md/1/0_1_2", 500),
        ({"preset": "paper"}, f"train/runs/miniworld/md/1/{TEN}", 6.2 * 1024),
        ({"histories.train": 100_000}, "pairs/cartpole/train", 2.6 * 1024),
        ({"histories.train": 100_000}, "train/runs/cartpole/qp/1/0_1_2", 2.6 * 1024),
    ],
)
def test_requests_cover_the_peaks_in_the_performance_page(overrides, job, mib):
    assert 1.2 * mib * MIB < request(load_settings(overrides), job, 1).mem_mb < 6 * mib * MIB


def test_requests_grow_with_the_preset_the_stack_and_the_attempt():
    smoke, paper = (load_settings({"preset": name}) for name in ("smoke", "paper"))
    small, one, ten, again = (
        request(settings, f"train/runs/miniworld/md/1/{stack}", attempt)
        for settings, stack, attempt in [
            (smoke, "0", 1),
            (paper, "0", 1),
            (paper, TEN, 1),
            (paper, TEN, 2),
        ]
    )
    assert small.mem_mb < one.mem_mb < ten.mem_mb == again.mem_mb / 1.5
    assert small.runtime < one.runtime and ten.gpu == 1
    on_cpu = load_settings({"preset": "paper", "compute.device": "cpu"})
    asked = request(on_cpu, f"train/runs/keybox/qp/1/{TEN}", 1)
    assert (asked.gpu, asked.runtime) == (None, paper.cluster.max_minutes)
    assert request(paper, "evaluate/runs/keybox/qp/1/0", 1).gpu is None


@pytest.mark.full
def test_the_model_comes_near_a_whole_real_run():
    """That run was on other machines than the table's, so this compares each stage's share."""
    layer = load_study(ROOT / "results/reference")["settings"]
    del layer["definitions"]
    settings = load_settings(layer)
    jobs = planned_jobs(settings, [layer], "all")
    seconds = pd.Series([cost(settings, job).seconds for job in jobs])
    expected = seconds.groupby([job.partition("/")[0] for job in jobs]).sum()
    rows = pd.read_csv(ROOT / "results/reference/tables/compute.csv")
    rows = rows.query("quantity == 'core_hours'")
    measured = 3600 * rows.groupby(rows["condition"].str.partition(",")[0])["value"].sum()
    assert 1 / 3 < expected.sum() / measured.sum() < 3
    for stage in ("train", "evaluate", "audit"):
        ratio = (expected[stage] / expected.sum()) / (measured[stage] / measured.sum())
        assert 1 / 2 < ratio < 2, stage
