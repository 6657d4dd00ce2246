"""A latent that remembers must rank above one that forgets, or there must be no number."""

# ruff: noqa: F811 (the imported fixtures)

import warnings
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qpwm
from benchmarks import encoders
from qpwm import QpwmError
from qpwm.tasks import custom
from qpwm.tasks.finite.choices import control_tests
from qpwm.tasks.gym import environment, walking
from tests import cues
from tests.cues import Cue, variant
from tests.running import in_full
from tests.shortcuts import few_draws, few_seeds, not_finite  # noqa: F401

collect = partial(qpwm.collect, beliefs=True, progress=False)


def assert_remembering_wins(histories):
    seen, _, lengths = histories.padded(rows := range(len(histories)))
    cue, distances = seen[:, :1, 0], histories.distances(rows)
    opposite = (lengths[:, None] == lengths) & (cue != cue.T)
    assert distances[opposite].mean() > 0.3 and distances[opposite].min() > 0.1
    forgetful = encoders.clock, encoders.one_hot_clock, encoders.window
    best = max(qpwm.score(encode(histories), histories).alignment for encode in forgetful)
    assert qpwm.score(cue, histories).alignment > max(best, 0) + 0.2
    assert not histories.warnings


REWARDS = [Cue, cues.Penalty, cues.Fee, cues.RareLoss, cues.Dense, cues.Masked]


@pytest.mark.parametrize("task", REWARDS)
def test_no_reward_that_leaves_the_best_choice_alone_hides_the_cue(few_draws, task):
    assert_remembering_wins(collect(task, 60))


@pytest.mark.parametrize("task", [*REWARDS[1:5], *in_full(Cue, cues.Masked)])
def test_nor_does_it_in_a_task_that_is_not_finite(not_finite, task):
    assert_remembering_wins(collect(task, 40, particles=16, rollouts=16))


def vector_step(self, action):
    return Cue.step(self, int(action[0] > 0))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {key: vars(cues.Masked)[key] for key in ("action_space", "action_masks")},
        {"step": vector_step, "action_space": spaces.Box(-1, 1, (1,))},
    ],
    ids=["choices", "masks", "vectors"],
)
def test_ordinary_tests_see_a_cue_that_will_show_again(not_finite, changes):
    histories = collect(variant(cues.Echo, **changes), 40, tests="ordinary", particles=16)
    cue, clock = encoders.first_observation(histories)[:, :1], encoders.one_hot_clock(histories)
    sufficient, distances = np.c_[cue, clock], histories.distances(range(40))
    alike = (sufficient[:, None] == sufficient).all(2)
    assert not distances[alike].any() and distances[~alike].min() > 0.1
    remembering, *forgetful = (
        qpwm.score(latents, histories).alignment
        for latents in (sufficient, clock, encoders.window(histories))
    )
    assert remembering > max(*forgetful, 0) + 0.2 and not histories.warnings


def test_ordinary_tests_that_miss_a_cue_warn_in_a_task_that_is_not_finite(not_finite):
    with pytest.warns(UserWarning, match="fail calibration.*different actions"):
        collect(Cue, 30, tests="ordinary", particles=16)


def test_the_size_of_a_penalty_changes_no_distance(few_draws):
    def pay(self, action, last):
        return max(-2.0, cues.Penalty.pay(self, action, last))

    ruinous, mild = (collect(one, 40) for one in (cues.Penalty, variant(cues.Penalty, pay=pay)))
    assert ruinous.distances(range(40)) == pytest.approx(mild.distances(range(40)))


@pytest.mark.parametrize("kind", ["few_draws", "not_finite"])
def test_a_choice_that_has_to_be_walked_to_is_reached(request, kind):
    request.getfixturevalue(kind)
    histories = collect(cues.Corridor, 40, horizon=12, particles=16, rollouts=16)
    seen, actions, _ = histories.padded(range(40))
    cue, place = seen[:, :1, 0], np.eye(5)[np.minimum(4, (actions == 2).sum(1))]
    both, forgetful = (qpwm.score(z, histories).alignment for z in (np.c_[cue, place], place))
    assert both > max(forgetful, 0) + 0.2


@pytest.mark.parametrize(
    ("kind", "probe_at"), [("few_draws", 5), ("few_draws", 3), ("not_finite", 5)]
)
def test_a_cue_counts_before_the_probe_that_it_is_matched_to(request, kind, probe_at):
    request.getfixturevalue(kind)
    logs = [([[cue, 0], [0, 0]], [action]) for cue in (-1, 1) for action in (0, 1)]
    distances = collect(variant(cues.Match, probe_at=probe_at), episodes=logs).distances(range(4))
    assert distances[0, 1] == 0 and distances[0, 2] > 0.1


@pytest.mark.parametrize(
    "task", [cues.DefaultSeed, cues.FallbackSeed, cues.OwnGenerator, cues.CountsEpisodes]
)
def test_starts_are_those_that_seeds_give(few_draws, task):
    assert_remembering_wins(collect(task, 60))


@pytest.mark.parametrize("horizon", [None, 20])
def test_a_finite_tasks_tests_see_a_reward_after_150_steps(few_draws, horizon):
    histories = collect(variant(delay=150), 60, horizon=horizon)
    assert histories.padded(range(60)).lengths.max() > (100 if horizon is None else 10)
    assert_remembering_wins(histories)


def test_tests_look_beyond_the_horizon_to_the_episodes_end(few_draws):
    late = variant(delay=60, step=vector_step, action_space=spaces.Box(-1, 1, (1,)))
    assert_remembering_wins(collect(late, 30, horizon=10, particles=8, rollouts=16))


def test_a_remembered_quantity_aligns_better_than_noise(not_finite):
    class Estimate(Cue):
        action_space, delay = spaces.Box(-1, 1, (1,)), 2

        def reset(self, **given):
            super().reset(**given)
            self.cue = self.np_random.random()
            return self.shown(), {}

        def pay(self, action, last):
            return -last * abs(action[0] - (2 * self.cue - 1))

    histories = collect(Estimate, 40, particles=8)
    assert qpwm.score(encoders.first_observation(histories), histories).alignment > 0.5


def test_a_jackpot_that_no_action_changes_is_no_reward_to_reach(not_finite, monkeypatch):
    monkeypatch.setattr(environment, "_SEEDS", 200)

    def pay(self, action, last):
        return Cue.pay(self, action, last) + 5 * (self.np_random.random() < 0.003)

    assert_remembering_wins(collect(variant(pay=pay), 20, particles=8, rollouts=16))


def test_an_outlier_in_the_noise_refuses_nothing(not_finite):
    def shown(self):
        return np.float32([*Cue.shown(self), *self.np_random.normal(size=3)])

    noisy = variant(delay=2, shown=shown, observation_space=spaces.Box(-9, 9, (5,)))
    assert_remembering_wins(collect(noisy, 20, particles=16, rollouts=8))


def test_a_reward_beyond_the_horizon_of_an_endless_task_is_refused(not_finite):
    def step(self, action):
        seen, reward, *_ = Cue.step(self, action)
        return seen, reward, False, False, {}

    with pytest.raises(QpwmError, match=r"do not reach its rewards.*raise horizon"):
        collect(variant(delay=15, step=step), 20, horizon=8)


def test_a_reward_that_the_policy_earns_and_no_test_does_is_refused(not_finite):
    code = np.random.default_rng(1).integers(2, size=20)

    class Lock(Cue):
        delay = 20

        def pay(self, action, last):
            self.open = (self.open or not self.time) and (last or action == code[self.time])
            return 10.0 * self.open * (action == self.cue) if last else 0.01 * action

        open = True

    class Knowing:
        time = -1

        def act(self, observation):
            self.time += 1
            return code[self.time % 20]

    with pytest.raises(QpwmError, match="the policy earned a reward of 10, and no test did"):
        collect(Lock, 20, Knowing)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "unreliable.*nothing to score"),
        ({"others": 6, "steps": 3}, "too sure"),
        ({"others": 6, "steps": 3, "show": staticmethod(lambda x: x % 0.5)}, "too sure"),
    ],
)
def test_a_sign_that_no_history_tells_gives_no_number(not_finite, changes, message):
    with pytest.raises(QpwmError, match=message):
        collect(variant(cues.HiddenSign, **changes), 30, rollouts=16)


def test_a_hidden_coin_that_shifts_the_shown_numbers_gives_no_number(not_finite):
    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.x = 1 if self.np_random.random() < 0.5 else -self.np_random.random()
        self.rest, self.time = self.np_random.random(6), 0
        return np.float32([0, *self.rest]), {}

    task = variant(cues.HiddenSign, others=6, steps=3, reset=reset, show=staticmethod(lambda x: 0))
    with pytest.raises(QpwmError, match="too sure"):
        collect(task, 30, rollouts=16)


def test_the_errors_of_estimated_chances_are_not_scored(few_draws):
    def reset(self, **given):
        cues.HiddenSign.reset(self, **given)
        self.x = np.sign(self.x) * np.ceil(10 * abs(self.x)) / 10
        return np.float32([abs(self.x)]), {}

    with pytest.raises(QpwmError, match=r"chances estimated again.*nothing to score"):
        collect(variant(cues.HiddenSign, reset=reset), 30)


def test_a_finite_task_in_which_no_history_matters_gives_no_number(few_draws):
    with pytest.raises(QpwmError, match="nothing to score"):
        collect(variant(pay=lambda *_: 1.0), 20)


def test_a_penalty_does_not_silence_the_calibration_warning(few_draws):
    with pytest.warns(UserWarning, match="fail calibration.*different actions") as raised:
        histories = collect(cues.Penalty, 30, tests="ordinary")
    assert [str(one.message) for one in raised] == histories.warnings


def test_control_tests_that_are_blind_to_a_cue_are_refused(few_draws, monkeypatch):
    def blinded(tables, *rest):
        tests = control_tests(tables, *rest)
        return replace(tests, chances=0 * tests.chances)

    monkeypatch.setattr(custom, "control_tests", blinded)
    with pytest.raises(QpwmError, match=r"fail calibration.*100% respond alike"):
        collect(Cue, 20)


def test_a_cached_or_saved_collection_warns_again(tmp_path):
    for _ in range(2):
        with pytest.warns(UserWarning, match="fail calibration"):
            qpwm.collect("gridworld", 20, progress=False).save(tmp_path / "it.npz")
    with pytest.warns(UserWarning, match="fail calibration"):
        qpwm.load_histories(tmp_path / "it.npz")


def test_a_task_too_random_to_list_says_that_it_got_other_tests(few_draws, monkeypatch):
    monkeypatch.setattr(walking, "MAX_CALLS", 2000)
    with pytest.warns(UserWarning, match="may be finite.*over 2,000 steps"):
        collect(cues.RareLoss, 20, particles=8, rollouts=8)


def test_a_wrapped_taxi_is_still_exact(few_draws):
    env = gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), lambda reward: reward / 20)
    with warnings.catch_warnings(action="error"):
        assert collect(env, 20, horizon=5).reliability is None


def test_the_step_count_no_longer_passes_for_the_last_cards(few_draws):
    """A quick case of the next test, at a tenth of its cost."""
    task = "popgym-RepeatPreviousEasy-v0"
    found = encoders.alignments(task, histories := collect(task, 50, rollouts=16))
    assert found["sufficient"] > 0.3 > 0 > max(found["clock"], found["last observation"])
    score = qpwm.score(encoders.window(histories, 4), histories)
    assert score.baselines["belief"].probe > score.probe


@pytest.mark.full
@pytest.mark.parametrize("task", encoders.SUFFICIENT)
def test_a_sufficient_statistic_beats_a_clock_on_every_listed_benchmark(task):
    histories = collect(task, 100, seed=3)
    print(found := encoders.alignments(task, histories))
    assert found["sufficient"] > max(found["clock"] + 0.1, 0) and not histories.warnings
    if encoders.SUFFICIENT[task][1]:
        assert found["sufficient"] > found["last observation"] + 0.1
    env = gymnasium.make(task)
    seen, taken = histories.episode(int(histories.padded(range(100)).lengths.argmax()))
    assert all(map(env.observation_space.contains, seen))
    assert all(map(env.action_space.contains, taken))
