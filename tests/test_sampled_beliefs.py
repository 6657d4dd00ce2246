"""Beliefs about environments that are not finite, against ones worked out by hand."""

from functools import partial

import gymnasium
import numpy as np
import pytest

import qpwm
from qpwm.tasks import custom
from qpwm.tasks.collection import random_histories
from qpwm.tasks.sampled import simulator
from qpwm.tasks.sampled.tests import contests_for
from tests.shortcuts import few_draws, few_seeds, not_finite  # noqa: F401
from tests.test_environments import compiled

collect = partial(qpwm.collect, beliefs=True, progress=False)


@pytest.fixture
def no_tests(monkeypatch):
    monkeypatch.setattr(custom, "contests_for", lambda *_: None)


pytestmark = pytest.mark.usefixtures("not_finite", "no_tests")


def hiding(draw, show=lambda z: 0, floats=2, place="random"):
    """It always shows a place, which gives its reset away, and `show` of a hidden z."""

    class Hiding(gymnasium.Env):
        action_space = gymnasium.spaces.Discrete(2)
        observation_space = gymnasium.spaces.Box(-999, 999, (floats + 1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.place, self.z = getattr(self.np_random, place)(size=floats), draw(self.np_random)
            return np.float32([*self.place, show(self.z)]), {}

        def step(self, action):
            paid = float(action == np.ravel(self.z)[-1] % 2)
            return np.float32([*self.place, show(self.z)]), paid, False, False, {}

    return Hiding


def believed(env, name="z", count=6, key=0):
    """Each particle's value [H, 16, ...] after a step or more; and how many are too sure."""
    task = compiled(env, horizon=2)
    played = random_histories(task.simulator, 3 * count, 0)[0]
    rows = np.flatnonzero(played.lengths > 1)[:count]
    posteriors = task.posteriors(seen := played.prefixes(rows, played.lengths[rows]), 64, key)
    states = [posteriors.states(task.simulator.session.env, h) for h in range(count)]
    lost, _, note = task.check_filter(seen, posteriors)
    assert not lost
    return np.array([[one.state[-1][name] for one in some] for some in states]), note


@pytest.mark.parametrize("values", [10, 400])
def test_half_of_a_shown_number_leaves_two_values_even(values):
    z, note = believed(hiding(lambda rng: rng.integers(values), lambda z: z // 2))
    assert not np.ptp(z // 2, axis=1).any() and not note
    assert np.abs((z % 2).mean(1) - 0.5).mean() < 0.15


@pytest.mark.parametrize(("floats", "place"), [(20, "random"), (3, "normal")])
def test_a_coin_stays_even_after_many_shown_numbers(floats, place):
    z, note = believed(hiding(lambda rng: rng.integers(2), floats=floats, place=place), count=3)
    assert z.mean(1).tolist() == [0.5] * 3 and not note


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(2) & rng.integers(2),
        lambda rng: rng.integers(2) and rng.integers(2),
    ],
    ids=["both drawn", "the second only if needed"],
)
def test_two_hidden_coins_are_both_heads_one_time_in_four(draw):
    assert believed(hiding(draw))[0].mean(1) == pytest.approx([0.25] * 6, abs=0.13)


def test_a_hidden_float_of_narrow_range_keeps_its_spread():
    z = believed(hiding(lambda rng: rng.uniform(99.5, 100.5)))[0]
    assert z.std(1) == pytest.approx([12**-0.5] * 6, abs=0.03)


def test_two_coins_of_which_only_the_parity_shows_are_redrawn_together():
    z, note = believed(hiding(lambda rng: rng.integers(2, size=2), lambda z: z.sum() % 2))
    assert not np.ptp(z.sum(2) % 2, axis=1).any() and not note
    assert z[..., 0].mean(1) == pytest.approx([0.5] * 6, abs=0.2)


@pytest.mark.parametrize(
    ("draw", "show"),
    [
        (lambda rng: rng.random(2), sum),
        (lambda rng: np.array([rng.random(), rng.integers(2)]), sum),
        (lambda rng: rng.integers(400, size=2), sum),
    ],
    ids=["two floats", "a coin and noise", "two large dice"],
)
def test_a_mixture_that_cannot_be_redrawn_is_counted(draw, show):
    assert believed(hiding(draw, show), count=2)[1] > 0


def test_a_reset_of_too_many_random_numbers_is_refused():
    with pytest.raises(qpwm.QpwmError, match="too sure"):
        collect(hiding(lambda rng: rng.integers(2, size=700)[-1]), 12, horizon=2)


def test_a_number_that_shows_near_zero_is_not_taken_for_a_mixture():
    """There the low bits of an angle, which take a word of their own, show in single precision."""
    angles = hiding(lambda rng: rng.uniform(-1e-3, 1e-3) + 0 * rng.integers(2), np.sin, floats=1)
    assert not believed(angles)[1]


class Ask(gymnasium.Env):
    """An action asks whether z is above a threshold. It pays w, which nothing shows."""

    action_space, observation_space = gymnasium.spaces.Discrete(8), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.z, self.w = self.np_random.random(2)
        return 2, {}

    def step(self, action):
        return int(self.z > (action + 1) / 9), self.w, False, False, {}


def test_each_key_errs_in_its_own_way_and_equal_histories_alike():
    task = compiled(Ask, horizon=2)
    played = random_histories(task.simulator, 2, 0)[0]
    firsts, means = played.prefixes(np.arange(2), np.ones(2, int)), []
    for key in range(20):
        posteriors = task.posteriors(firsts, 64, key)
        assert (posteriors.paths[0] == posteriors.paths[1]).all()
        states = posteriors.states(task.simulator.session.env, 0)
        means.append(np.mean([one.state[-1]["w"] for one in states]))
    # The mean of 16 uniform numbers has a standard deviation of .072.
    assert np.mean(means) == pytest.approx(0.5, abs=0.05)
    assert np.std(means) == pytest.approx(0.072, abs=0.03)


class Dial(gymnasium.Env):
    """It starts at one of 500 marks, and turns in a direction that only a step shows."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(-999, 999, (1,), int)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mark, self.turn = self.np_random.integers(500), self.np_random.choice([-1, 1])
        return [self.mark], {}

    def step(self, action):
        self.mark += self.turn
        return [self.mark], float(action == self.mark % 2), False, False, {}


def test_a_log_may_begin_at_a_reset_that_play_never_uses(monkeypatch):
    monkeypatch.setattr(custom, "contests_for", contests_for)
    monkeypatch.setattr(simulator, "MOST_STARTS", 9000)
    logs = [([[mark], [mark + turn]], [0]) for mark in range(50, 500, 100) for turn in (-1, 1)]
    histories = collect(Dial, episodes=logs, horizon=2, rollouts=16)
    assert histories.padded(range(10)).lengths.tolist() == [2] * 10
    with pytest.raises(qpwm.QpwmError, match=r"episodes\[1\]: none of .* its observation 0"):
        collect(Dial, episodes=[logs[0], ([[700]], [])], horizon=2)


class Slide(gymnasium.Env):
    """It moves by .1 a step from anywhere in [0, 1), and ends beyond 1."""

    action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Box(0, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.random()
        return [self.x], {}

    def step(self, action):
        self.x += 0.1
        return [self.x], float(action == (self.x > 0.6)), self.x > 1, False, {}


def test_a_continuous_log_loses_its_last_step_only_if_that_ended_it(monkeypatch):
    monkeypatch.setattr(custom, "contests_for", contests_for)
    ended, running = (([[x], [x + 0.1], [x + 0.2]], [0, 0]) for x in (0.82, 0.78))
    marked = {"observations": ended[0], "actions": ended[1], "terminations": [False, False]}
    histories = collect(Slide, episodes=[ended, running, marked, ([[0.1]], [])], horizon=5)
    assert histories.padded(range(4)).lengths.tolist() == [2, 3, 3, 1]
