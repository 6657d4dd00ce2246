"""Tables from made-up runs whose figures can be checked on paper."""

from dataclasses import replace
from itertools import product

import pandas as pd
import pytest

from qpwm import QpwmError
from qpwm.domains import SUITE
from qpwm.reporting.main import main_table
from qpwm.reporting.results import Results
from qpwm.reporting.sensitivity import sensitivity_table


def made_up(solved, seeds=(1, 2), domain="maze"):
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
        latent_scale=1.0,
        open_loop_observation_mse=0.0,
        open_loop_reward_mse=0.0,
    )
    final = episodes.query("update == 20 and condition == 'base'")
    yardsticks = pd.concat(
        final.assign(condition=name, success=name != "random", memoryless=0.5)
        for name in ("random", "simulator-cem", "optimal")
    )
    settings = {
        "training": {"updates": 20},
        "model": {"deterministic": 3, "stochastic": 1},
        "planner": {"population": 8, "iterations": 2},
    }
    return Results(episodes, diagnostics, None, None, yardsticks, "laptop", settings, 200)


def test_the_main_table_by_hand():
    table = main_table(made_up({(1, "base"): 1, (1, "qp"): 3}))
    figures = table.rows.set_index(["quantity", "condition"])["value"]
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
        ("iqd_difference", "base-minus-qp"): 0.4,
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


def several(qp_solves):
    """`base` solves one episode everywhere. `delay` repeats `id`, but not in CartPole."""
    parts = [made_up({(1, "base"): 1, (1, "qp"): n}, domain=d) for d, n in qp_solves.items()]
    joined = {}
    for name in ("episodes", "diagnostics", "yardsticks"):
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
    for suffix in (".md", ".tex"):
        assert "Preset laptop; seeds 1, 2; 20 updates" in texts[suffix]
        assert "intervals are too narrow" in texts[suffix]
    assert r"95\% bootstrap" in texts[".tex"]
    enough = main_table(made_up({(1, "base"): 1}, seeds=range(5))).renderings()
    assert "too narrow" not in enough[".md"]


def test_a_missing_seed_is_an_error_and_not_a_smaller_mean():
    results = made_up({(1, "base"): 1, (1, "qp"): 3})
    holed = replace(results, episodes=results.episodes.query("condition != 'qp' or seed != 2"))
    with pytest.raises(QpwmError, match=r"missing for seeds \[2\]"):
        main_table(holed)


@pytest.mark.parametrize(("qp_at_1", "chosen"), [(4, "1"), (3, "0.1")], ids=["best", "tie"])
def test_the_kl_weight_is_chosen_on_the_mean_over_methods(qp_at_1, chosen):
    solved = {(1, "base"): 1, (1, "qp"): qp_at_1, (0.1, "base"): 3, (0.1, "qp"): 1}
    assert f"is at KL weight {chosen};" in sensitivity_table(made_up(solved)).notes[-1]
