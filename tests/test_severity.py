"""The graded shifts, and Ring."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from qpwm import QpwmError
from qpwm.envs import ENVS, LADDER
from qpwm.envs.ring import Ring
from qpwm.envs.severity import grades_of, levels
from qpwm.study.reports.results import Results
from qpwm.study.reports.tables import severity
from tests.conftest import domain_of, splits_of, task_of


def levels_of(name):
    return levels(name, task_of(name), splits_of(name).splits["id"])


def test_a_faint_cue_is_the_cue_scaled_and_nothing_else():
    found = levels_of("gridworld")
    usual, faint = (found[value].simulator.observations for value in (1, 0.35))
    assert usual[:, 2:].any() and faint == pytest.approx(usual * [1, 1, 0.35, 0.35])


@pytest.mark.parametrize("name", [n for n in ENVS if ENVS[n].finite and n not in LADDER])
def test_each_level_departs_further_from_id_and_keeps_its_bound(name):
    usual, *held_out = levels_of(name).values()
    gaps = [
        np.abs(one.simulator.observations - 1.0 * usual.simulator.observations) for one in held_out
    ]
    assert (np.diff([0, *(gap.sum() for gap in gaps)]) > 0).all()
    assert {one.memoryless for one in held_out} == {usual.memoryless}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("gridworld", 0, "two frames alike"),
        ("gridworld", 1, "hold out"),
        ("cartpole", 1.2, "hold out"),
        ("cartpole", 1.3, "hold out"),  # a probe sets it
    ],
)
def test_a_level_that_changes_the_task_or_was_trained_on_is_refused(name, value, message):
    with pytest.raises(QpwmError, match=message):
        grades_of(name).level(task_of(name), splits_of(name).splits["id"], value)


def test_a_frame_of_a_level_in_the_training_bank_is_a_leak():
    leaky = replace(task_of("keybox"), simulator=levels_of("keybox")[0.5].simulator)
    with pytest.raises(QpwmError, match="hold out"):
        levels("keybox", leaky, splits_of("keybox").splits["id"])


def test_the_table_gives_areas_contrasts_and_the_levels_that_rank():
    wins = {"base": (4, 4, 1, 0), "qp": (4, 4, 3, 0), "optimal": (4, 4, 4, 4)}
    audit = pd.DataFrame(
        {"condition": name, "level": level, "seed": seed, "episode": e, "success": e < won}
        for name, curve in wins.items()
        for level, won in zip((1, 0.7, 0.5, 0.2), curve, strict=True)
        for seed, e in np.ndindex(2, 4)
    ).assign(domain="ring", memoryless=1 / 8)
    settings = {"training": {"updates": 1, "kl_weight": 1}}
    settings["model"] = {"deterministic": 1, "stochastic": 1}
    conditions = {name: {"objective": None} for name in ("base", "qp")}
    table = severity.table(Results(*[pd.DataFrame()] * 5, "smoke", settings, 50, audit, conditions))
    areas = table.rows.query("split == ''").set_index("condition")["value"].to_dict()
    assert areas == pytest.approx(
        {"base": 5 / 12, "qp": 7 / 12, "mean of all": 0.5, "optimal": 1, "qp-minus-base": 100 / 6}
    )
    assert table.notes[-1] == "In ring that is: 0.5."


@pytest.mark.parametrize("name", ["ring", "visual-ring"])
def test_rings_held_out_goals_lie_between_those_of_training(name):
    make = domain_of(name).make
    trained, held_out = ({s.goal for s in make(split).start_states()} for split in ("id", "shift"))
    assert len(trained) == len(held_out) == 8 and {(1, 1), (3, 5)} <= trained
    for x, y in held_out:
        assert sum(abs(x - a) + abs(y - b) == 1 for a, b in trained) == 2
    env = make("id")
    for state in env.start_states():
        env.set_state(state)
        assert env.position_in(env.observe()) == state.position


def test_rings_reward_falls_by_a_third_with_each_step():
    rewards = [Ring().reward(cell, (2, 1)) for cell in [(2, 1), (1, 1), (1, 2), (5, 1), (5, 5)]]
    assert rewards == pytest.approx([1, 2 / 3, 1 / 3, 0, 0])
