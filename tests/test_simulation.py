from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2_contingency, kstest

from qpwm import QpwmError
from qpwm.streams import stream, uniform
from qpwm.study.config.loading import load_settings
from qpwm.tasks.collection import collect_histories, collect_replay
from qpwm.tasks.episodes import NO_ACTION, play, random_policy
from qpwm.tasks.finite.compiler import compile_split
from qpwm.tasks.settings import HistorySettings
from tests.toys import CORRIDOR, Corridor, noisy_task

SETTINGS = load_settings()


def test_draws_are_uniform_and_depend_on_their_coordinates_alone():
    grid = uniform(stream(0, "a"), *np.ogrid[:200, :200])
    assert kstest(grid.ravel(), "uniform").pvalue > 0.01
    assert grid[7, 9] == uniform(stream(0, "a"), 7, 9)
    other = uniform(stream(0, "b"), *np.ogrid[:200, :200])
    for related in (other, grid.T[::-1], np.roll(grid, 1, 0), np.roll(grid, 1, 1)):
        assert abs(np.corrcoef(grid.ravel(), related.ravel())[0, 1]) < 0.02


def test_play_follows_stochastic_tables():
    tables, _ = noisy_task()
    episodes = play(tables, random_policy(2, 1), 40_000, 2)
    first = episodes.histories.offsets[:-1]
    for state, probability in tables.start.row(0).items():
        assert np.mean(episodes.states[first] == state) == pytest.approx(probability, abs=0.01)
    state = max(tables.start.row(0), key=tables.start.row(0).get)
    moves = first[(episodes.states[first] == state) & (episodes.histories.actions[first + 1] == 1)]
    for following, probability in tables.transition.row(state * 2 + 1).items():
        assert np.mean(episodes.states[moves + 1] == following) == pytest.approx(
            probability, abs=0.02
        )
    assert np.allclose(episodes.rewards[moves + 1], tables.reward[state, 1])


def test_replay_has_the_published_size_and_whole_episodes(task):
    train, validation = (
        collect_replay(task, SETTINGS.replay, 0, p) for p in ("train", "validation")
    )
    assert (len(train.histories), len(validation.histories)) == (20_000, 2_000)
    offsets = train.histories.offsets
    assert np.array_equal(np.flatnonzero(train.histories.actions == NO_ACTION), offsets[:-1])
    ended = train.terminal[offsets[1:] - 1]
    assert ended.sum() == train.terminal.sum()
    assert set(train.histories.lengths[~ended]) == {51}
    assert train.histories[0] != validation.histories[0]


def test_replay_actions_do_not_leak_the_goal(task):
    replay = collect_replay(task, SETTINGS.replay, 0, "train")
    last = np.flatnonzero(replay.terminal)
    goal = task.belief_target.of_state[replay.states[last]]
    corner = np.unique(replay.histories.observations[last], return_inverse=True)[1]
    assert chi2_contingency(np.histogram2d(goal, corner, (3, 4))[0]).pvalue > 0.01


def test_heldout_histories_differ_from_every_training_history(task):
    train, heldout, _ = collect_histories(task.simulator, SETTINGS.histories, 0)
    assert (len(train), len(heldout)) == (10_000, 2_000)
    known = {str(train[i]) for i in range(len(train))}
    assert not any(str(heldout[i]) in known for i in range(len(heldout)))


def test_a_task_with_too_few_histories_says_so():
    with pytest.raises(QpwmError, match=r"Lower histories\.train"):
        collect_histories(replace(noisy_task()[0], horizon=1), HistorySettings(5000, 100), 0)


def test_a_state_that_hides_its_ending_is_refused():
    class Forgetful(Corridor):
        def get_state(self):
            return (*self.state[:2], None)

    with pytest.raises(QpwmError, match="whether the episode has ended"):
        compile_split(replace(CORRIDOR, make=Forgetful), "id")
