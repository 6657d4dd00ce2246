"""The audit finds nothing in clean data, and finds a leak planted in each place."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from qpwm import QpwmError
from qpwm.envs import ENVS
from qpwm.study.config.loading import load_settings
from qpwm.study.reports.tables.isolation import SearchedData, find_leaks, leak_table
from qpwm.tasks.collection import collect_histories, collect_replay
from qpwm.tasks.episodes import FrameCodes
from qpwm.tasks.finite.compiler import compile_task
from tests.conftest import domain_of, splits_of, task_of

SMOKE = load_settings({"preset": "smoke"})


def stored(name, task):
    replays = {p: collect_replay(task, SMOKE.replay, 0, p) for p in ("train", "validation")}
    *histories, origins = collect_histories(task.simulator, SMOKE.histories, 0)
    posteriors = [task.posteriors(part) for part in histories]
    frames = replays["train"].histories.observations
    codes = FrameCodes(np.zeros(0), frames) if ENVS[name].inference == "vae" else None
    shift = splits_of(name).splits["shift"]
    return SearchedData(task, shift, replays, histories, origins, posteriors, codes)


def leaks(data):
    return {place for place, check in find_leaks(data).items() if check.leaks}


@cache
def leaky_task(name):
    """As if the training split had every value."""
    domain = domain_of(name)
    if not ENVS[name].finite:
        everything = domain.splits["shift"].prior
        values = domain.splits["shift"].prior_targets
        target = replace(domain.task.belief_target, values=values, of_state=np.arange(5))
        tests = replace(domain.task.tests, parameters=domain.task.tests.parameters.clip(max=0.6))
        return replace(domain.task, simulator=everything, belief_target=target, tests=tests)
    return compile_task(replace(domain, make=lambda split: domain.make("all")))


@pytest.mark.parametrize("name", ENVS)
def test_clean_data_passes(name):
    checks = find_leaks(stored(name, task_of(name)))
    assert all(check.checked and not check.leaks for check in checks.values())
    assert len(checks) == 6 + (ENVS[name].inference == "vae")


@pytest.mark.parametrize("name", ENVS)
def test_a_training_split_with_the_held_out_value_fails_everywhere(name):
    checks = find_leaks(stored(name, leaky_task(name)))
    clean = {place for place, check in checks.items() if not check.leaks}
    # MiniWorld's target is the object's booth, and every booth holds it in training.
    assert clean == ({"bds-targets"} if name == "miniworld" else set())
    with pytest.raises(QpwmError, match=f"leaked into {name} replay"):
        leak_table({name: checks}, "smoke", 0)


def test_a_probe_that_sets_the_held_out_goal_is_caught():
    domain = domain_of("gridworld")
    planted = replace(domain.tests[0], probe=lambda state: state._replace(goal=(5, 5)))
    task = replace(domain, tests=[planted, *domain.tests[1:]]).compile_task()
    assert leaks(stored("gridworld", task)) == {"probes", "bds-targets"}


def test_a_held_out_target_over_a_clean_simulator_is_caught():
    task = task_of("cartpole")
    target = replace(task.belief_target, values=(np.array([[0.6], [1.0], [1.2]]) - 1) / 0.2)
    assert leaks(stored("cartpole", replace(task, belief_target=target))) == {"bds-targets"}


def test_one_held_out_frame_shown_to_the_vae_is_caught():
    name = "visual-gridworld"
    data, clean = stored(name, leaky_task(name)), task_of(name).simulator.observations
    bank = data.task.simulator.observations
    known = np.array([any(np.array_equal(frame, other) for other in clean) for frame in bank])
    for frames, expected in [(np.flatnonzero(known), 0), (np.arange(len(bank)), 1)]:
        codes = FrameCodes(np.zeros(0), frames)
        assert find_leaks(replace(data, codes=codes))["vae-frames"].leaks == expected
