from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import qpwm
from qpwm.domains.gridworld import BEACON, CORNERS, SPLITS, GridWorld, State
from qpwm.simulation.compiler import compile_env, compile_training_env

LEFT, RIGHT, UP, DOWN, STAY = range(5)


@pytest.mark.parametrize("split", SPLITS)
def test_passes_the_gymnasium_checker(split):
    check_env(gymnasium.make("qpwm/GridWorld-v0", split=split).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("split", SPLITS)
def test_tables_agree_with_the_environment_step_for_step(split):
    env, rng = gymnasium.make("qpwm/GridWorld-v0", split=split), np.random.default_rng(0)
    tables, states = compile_env(GridWorld(split), 50)
    for episode in range(200):
        observation, _ = env.reset(seed=episode)
        state = states.index(env.unwrapped.get_state())
        assert state in tables.start.row(0)
        for time in range(1, 51):
            (frame,) = tables.emission.row(state)
            assert np.array_equal(tables.observations[frame], observation)
            action = rng.integers(5)
            observation, reward, terminated, truncated, info = env.step(action)
            assert reward == tables.reward[state, action]
            (state,) = tables.transition.row(state * 5 + action)
            assert (terminated, info["success"]) == (tables.terminal[state], tables.success[state])
            assert truncated == (time == tables.horizon)
            if terminated:
                break


@pytest.mark.parametrize(("split", "wait"), [("id", 4), ("delay", 20)])
def test_the_cue_shows_once_and_then_the_agent_is_held(split, wait):
    env = GridWorld(split)
    env.set_state(State((2, 3), (1, 5)))
    assert env.step(RIGHT)[0].tolist() == [0, 0, -1, 1]
    assert [env.step(LEFT)[0].tolist() for _ in range(wait)] == [[0, 0, 0, 0]] * wait
    assert env.step(LEFT)[0].tolist() == [-0.5, 0, 0, 0]
    assert env.step(RIGHT)[0].tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(("goal", "reward"), list(zip(CORNERS, [1, 0.5, 0.5, 0], strict=True)))
def test_any_corner_ends_the_episode(goal, reward):
    env = GridWorld()
    env.set_state(State((2, 1), goal))
    assert env.step(LEFT)[1:] == (reward, True, False, {"success": reward == 1})


def test_four_starts_in_five_are_cued():
    starts = GridWorld().start_states()
    assert sum(starts.values()) == pytest.approx(1)
    assert sum(p for s, p in starts.items() if s.cue and s.position == BEACON) == pytest.approx(0.8)


def test_the_memoryless_bound_rests_on_true_premises():
    """Only the cue tells goals apart, and no action has an effect while it shows."""
    env = GridWorld("all")
    for state in compile_env(GridWorld("all"), 50)[1]:
        seen, moved_to = set(), set()
        for goal in CORNERS:
            env.set_state(state._replace(goal=goal))
            seen.add(env.observe().tobytes())
        for action in range(5):
            env.set_state(state)
            env.step(action)
            moved_to.add(env.get_state())
        assert len(moved_to if state.cue else seen) == 1


def test_the_test_family_is_that_of_appendix_b1(domain, task):
    assert sorted(Counter(test.probe for test in domain.tests).values()) == [16] * 2 + [17] * 4
    assert len({(test.probe, test.continuation) for test in domain.tests}) == 100
    assert task.tests.weights.tolist() == [0.01] * 100
    assert task.tests.lengths.mean() == pytest.approx(5, abs=0.25)


def test_training_tables_never_hold_the_held_out_goal(domain):
    assert {state.goal for state in compile_training_env(domain)[1]} == set(CORNERS[:3])
    assert {state.goal for state in GridWorld("shift").start_states()} == {(5, 5)}


def test_a_mistyped_split_names_the_nearest():
    with pytest.raises(qpwm.QpwmError, match="Did you mean 'shift'"):
        gymnasium.make("qpwm/GridWorld-v0", split="shifted")
