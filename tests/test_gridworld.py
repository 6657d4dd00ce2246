from collections import Counter

import pytest

from qpwm.envs.gridworld import DOMAIN, GridWorld, State

LEFT, RIGHT, UP, DOWN, STAY = range(5)
BEACON, CORNERS = GridWorld.BEACON, GridWorld.targets()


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


def test_the_test_family_is_that_of_appendix_b1(task):
    assert sorted(Counter(test.probe for test in DOMAIN.tests).values()) == [16] * 2 + [17] * 4
    assert task.tests.lengths.mean() == pytest.approx(5, abs=0.25)


def test_the_goals_are_the_published_ones():
    goals = [{state.goal for state in GridWorld(split).start_states()} for split in ("id", "shift")]
    assert goals == [{(1, 1), (1, 5), (5, 1)}, {(5, 5)}]
