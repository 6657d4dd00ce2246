"""Tables from made-up runs whose figures can be checked on paper."""

from dataclasses import replace
from itertools import product

import pandas as pd
import pytest

from qpwm import QpwmError
from qpwm.study.config.loading import load_settings
from qpwm.study.config.suite import SUITE
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import Table
from qpwm.study.reports.tables.association import table as association_table
from qpwm.study.reports.tables.calibration import table as calibration_table
from qpwm.study.reports.tables.compute import table as compute_table
from qpwm.study.reports.tables.controls import table as controls_table
from qpwm.study.reports.tables.losses import table as losses_table
from qpwm.study.reports.tables.main import table as main_table
from qpwm.study.reports.tables.memory import table as memory_table
from qpwm.study.reports.tables.sensitivity import table as sensitivity_table
from qpwm.study.workflow.page import _departures


def made_up(solved, seeds=(1, 2), domain="keybox"):
    """`solved[kl_weight, condition]` of 4 episodes succeed at the end, and none half way.

    Episodes 0 and 1 are cued, and episode 3 runs out of time.
    """
    runs = [
        {"domain": domain, "condition": condition, "kl_weight": weight, "seed": seed}
        for (weight, condition), seed in product(solved, seeds)
    ]
    episodes = pd.DataFrame(
        run
        | {"split": "id", "update": update, "episode": e, "cued": e < 2, "timeout": e == 3}
        | {"success": update == 20 and e < solved[run["kl_weight"], run["condition"]]}
        for run, update, e in product(runs, (10, 20), range(4))
    )
    diagnostics = pd.DataFrame(runs).assign(
        update=20,
        iqd=lambda d: d["condition"].map({"base": 0.6, "qp": 0.2}),
        iqd_chance=0.5,
        latent_scale=1.0,
        open_loop_observation_mse=0.0,
        open_loop_reward_mse=0.0,
    )
    final = episodes.query("update == 20 and condition == 'base'")
    references = pd.concat(
        final.assign(condition=name, success=name != "random", memoryless=0.5)
        for name in ("random", "simulator-cem", "optimal")
    )
    settings = {
        "training": {"updates": 20, "kl_weight": 1},
        "model": {"deterministic": 3, "stochastic": 1},
        "planner": {"population": 8, "iterations": 2},
        "episodes": 4,
    }
    return Results(episodes, diagnostics, None, None, references, "laptop", settings, 200)


def test_the_main_table_by_hand():
    table = main_table(made_up({(1, "base"): 1, (1, "qp"): 3}))
    found = table.rows.set_index(["quantity", "condition"])["value"]
    expected = {
        ("success", "base"): 0.25,
        ("success", "qp"): 0.75,
        ("success_cued", "qp"): 1,
        ("success_uncued", "qp"): 0.5,
        ("timeout", "qp"): 0.25,
        ("curve_area", "qp"): 0.375,
        ("success", "random"): 0,
        ("success", "memoryless"): 0.5,
        ("success", "optimal"): 1,
        ("contrast_points", "qp-minus-base"): 50,
        ("curve_area_points", "qp-minus-base"): 25,
        ("iqd", "qp"): 0.2,
        ("iqd_chance", "qp"): 0.5,
        ("alignment", "qp"): 0.84,
        ("alignment", "base"): -0.44,
        ("iqd_difference", "base-minus-qp"): 0.4,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def several(qp_solves):
    """`base` solves one episode everywhere. `delay` repeats `id`, but not in CartPole."""
    parts = [made_up({(1, "base"): 1, (1, "qp"): n}, domain=d) for d, n in qp_solves.items()]
    joined = {}
    for name in ("episodes", "diagnostics", "references"):
        joined[name] = frame = pd.concat(getattr(part, name) for part in parts)
        if "split" in frame:
            delay = frame.query("domain != 'cartpole'").assign(split="delay")
            joined[name] = pd.concat([frame, delay])
    rows = main_table(replace(parts[0], **joined)).rows.query("domain not in @SUITE")
    return rows.set_index(["quantity", "domain", "split"])["value"].to_dict()


def test_suite_contrasts_weigh_domains_equally():
    gaps = {"suite": (125 / 6, 50 / 5), "suite-without-miniworld": (75 / 5, 0)}
    expected = {
        (quantity, suite, split): share * gap
        for quantity, share in {"contrast_points": 1, "curve_area_points": 0.5}.items()
        for suite in gaps
        for split, gap in zip(("id", "delay"), gaps[suite], strict=True)
    }
    solves = dict.fromkeys(SUITE, 1) | {"cartpole": 4, "miniworld": 3}
    assert several(solves) == pytest.approx(expected)


def test_fewer_domains_are_not_called_the_suite():
    assert {key[1] for key in several({"keybox": 2, "cartpole": 3})} == {"chosen-domains"}


def test_every_rendering_says_what_made_it():
    texts = main_table(made_up({(1, "base"): 1})).renderings()
    assert texts[".csv"].splitlines()[1].endswith(",laptop,1 2,20")
    for suffix in (".md", ".tex", ".html"):
        assert "Preset laptop; seeds 1, 2; 20 updates" in texts[suffix]
        assert "intervals are too narrow" in texts[suffix]
    assert r"95\% bootstrap" in texts[".tex"]
    enough = main_table(made_up({(1, "base"): 1}, seeds=range(5))).renderings()
    assert "too narrow" not in enough[".md"]


def test_a_users_text_stays_text_on_the_page():
    text = "<script>&"
    view = pd.DataFrame({text: [text]}, index=pd.Index([text], name=f"{text}s"))
    html = Table(text, pd.DataFrame(), {text: view}, [text]).renderings()[".html"]
    assert "<script" not in html and html.count("&lt;script&gt;&amp;") == 6


@pytest.mark.parametrize(("preset", "swept"), [("laptop", True), ("reference", False)])
def test_the_page_lists_a_sweeps_settings_only_if_there_was_one(preset, swept):
    listed = dict(_departures(*(load_settings({"preset": name}) for name in ("paper", preset))))
    assert "training.updates" in listed
    assert ("selection.by" in listed) == ("definitions.rnc.selected_as" in listed) == swept


def test_the_change_in_memory_is_paired_by_seed():
    results = made_up({(1, "base"): 1})
    audit = pd.DataFrame(
        {"domain": "keybox", "condition": "base", "seed": seed, "depth": depth}
        | {
            "goal_probe_accuracy": 0.4 * seed - 0.1 * depth,
            "goal_probe_chance": 0.5,
            "iqd_chance": 0.5,
        }
        | dict.fromkeys(["observation_mse", "iqd", "terminal_choice_error", "timeout"], 0.0)
        for seed, depth in product((1, 2), (1, 2, 3))
    )
    settings = results.settings | {"memory": {"episodes": 4, "choices": 2}}
    rows = memory_table(replace(results, audit=audit, settings=settings)).rows
    change = rows.set_index(["quantity", "split"]).loc[
        "goal_probe_accuracy", "depth-3-minus-depth-1"
    ]
    assert change[["value", "ci_low", "ci_high"]].tolist() == pytest.approx([-0.2] * 3)


def test_the_losses_table_takes_the_last_tenth():
    results = made_up({(1, "qp"): 1})
    losses = pd.DataFrame({"update": [10, 18, 19, 20], "value": [9, 9, 3, 1]})
    losses = losses.assign(domain="keybox", condition="qp", term="kl")
    assert figures(losses_table(replace(results, losses=losses)).rows, "final_kl") == {"qp": 2}


def test_a_missing_seed_is_an_error_and_not_a_smaller_mean():
    results = made_up({(1, "base"): 1, (1, "qp"): 3})
    holed = replace(results, episodes=results.episodes.query("condition != 'qp' or seed != 2"))
    with pytest.raises(QpwmError, match=r"missing for seeds \[2\]"):
        main_table(holed)


def test_a_control_is_contrasted_with_the_method_that_it_varies():
    results = made_up({(1, "base"): 1, (1, "qp"): 3})
    like = {"base": "qp", "qp": "absent"}
    own = {name: {"like": like[name], "objective": None} for name in like}
    rows = controls_table(replace(results, conditions=own)).rows
    assert figures(rows, "contrast_points") == {"base-minus-qp": -50}
    assert figures(rows, "iqd") == pytest.approx({"base": 0.6, "qp": 0.2})


def test_association_by_hand():
    """Seeds 1 to 3 solve more and more. base's IQD falls as they do, and qp's rises."""
    results = made_up({(1, "base"): 0, (1, "qp"): 0}, seeds=(1, 2, 3))
    episodes = results.episodes.assign(success=lambda d: d["episode"] < d["seed"])
    episodes = pd.concat([episodes, episodes.assign(split="shift", success=False)])
    sign = results.diagnostics["condition"].map({"base": -1, "qp": 1})
    diagnostics = results.diagnostics.assign(
        iqd=0.5 + 0.1 * sign * (results.diagnostics["seed"] - 2)
    )
    own = {
        "base": {"objective": None},
        "qp": {"objective": "qp-l1", "backbone": "rssm", "coefficient": 1, "selected": False},
    }
    results = replace(results, conditions=own)
    audit = diagnostics.assign(iqd=diagnostics["seed"])
    rows = association_table(
        replace(results, episodes=episodes, diagnostics=diagnostics, audit=audit)
    ).rows
    expected = {"all-models": 0, "within-cell-non-qp": 1, "high-value-range": -1}
    assert figures(rows.query("split == ''"), "iqd_error_rho") == pytest.approx(expected)
    assert rows.query("split == 'shift'")["value"].isna().all()


def test_the_calibration_table_leaves_an_empty_set_blank():
    pairs = pd.DataFrame({"test_distance": [0.06, 0.06, 0.25, 0.9], "gap": [0.15, 0.3, 0.3, 0.3]})
    oracle = {"beliefs": 4, "range": 0.5, "iterations": 1, "residual": 0}
    audit = pairs.assign(
        domain="keybox", sample="uniform", seed=1, scaled_gap=2 * pairs["gap"], **oracle
    )
    results = made_up({(1, "base"): 1})
    settings = results.settings | {"calibration": {"pairs": 4, "visits": 1}}
    table = calibration_table(replace(results, audit=audit, settings=settings))
    rows = table.rows.set_index(["quantity", "split"])
    assert rows.loc["miss_rate", ""][["value", "pairs"]].tolist() == [0.5, 2]
    assert rows["value"]["miss_rate_scaled", ""] == rows["value"]["miss_rate_grid_max", ""] == 1
    grid = rows.loc["miss_rate_grid"]
    assert len(grid) == 20 and grid["value"].isna().tolist() == (grid["delta_t"] < 0.1).tolist()
    assert grid["value"]["t0.3-q0.2"] == pytest.approx(2 / 3) and grid["value"]["t0.3-q1"] == 0


@pytest.mark.parametrize("gpu", [False, True])
def test_compute_by_hand(gpu):
    trained = {"stage": "train", "series": "runs", "condition": "qp", "gpu": gpu, "updates": 20}
    jobs = pd.DataFrame(
        [
            trained | {"domain": "keybox", "seeds": ["1", "2"], "seconds": 7200, "threads": 2},
            trained | {"domain": "cartpole", "seeds": ["1"], "seconds": 10800, "threads": 2},
            trained
            | {
                "domain": "keybox",
                "seeds": ["0"],
                "seconds": 3600,
                "threads": 1,
                "series": "sweep",
            },
            {
                "stage": "responses",
                "domain": "keybox",
                "part": "train",
                "seconds": 1800,
                "threads": 8,
            },
            {
                "stage": "responses",
                "domain": "keybox",
                "part": "heldout",
                "seconds": 450,
                "threads": 8,
            },
        ]
    )
    rows = compute_table(jobs, "laptop").rows
    by_stage = {"responses": 5, "train, coefficient sweep": 1, "train, reported models": 10}
    assert figures(rows, "core_hours") == by_stage and figures(rows, "core_hours_total") == {"": 16}
    assert figures(rows, "core_hours_per_seed") == {"qp": 4}
    assert figures(rows, "core_hours_per_domain")["responses"] == 4
    on_gpu = rows[rows["quantity"].isin(["gpu_hours_total", "gpu_hours_per_seed"])]
    assert on_gpu["value"].tolist() == [6, 2] if gpu else set(on_gpu["status"]) == {"not run"}


def figures(rows, quantity):
    return rows[rows["quantity"] == quantity].set_index("condition")["value"].to_dict()


@pytest.mark.parametrize(("qp_at_1", "chosen"), [(4, "1"), (3, "0.1")], ids=["best", "tie"])
def test_the_kl_weight_is_chosen_on_the_mean_over_methods(qp_at_1, chosen):
    solved = {(1, "base"): 1, (1, "qp"): qp_at_1, (0.1, "base"): 3, (0.1, "qp"): 1}
    table = sensitivity_table(made_up(solved))
    assert f"is at KL weight {chosen};" in table.notes[-1]
    assert figures(table.rows.query("kl_weight == 0.1"), "contrast_points") == {
        "qp-minus-base": -50
    }
