"""Forks from the true state: their shortcuts must give what plain replays do."""

# ruff: noqa: F811 (the imported fixtures)

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qpwm
from benchmarks import encoders
from benchmarks.tasks import TASKS
from qpwm import QpwmError
from qpwm.collecting.expected import state_returns
from qpwm.collecting.forks import crew
from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.trials import Entangled, Rules, forked, tabulated
from qpwm.tasks.episodes import play, random_play
from qpwm.tasks.values import DISCOUNT
from tests import cues
from tests.cues import Cue, variant
from tests.running import in_full
from tests.shortcuts import few_draws, few_seeds  # noqa: F401

collect = partial(qpwm.collect, progress=False, beliefs=False)
RULES = Rules(key=0, policy=None, horizon=1000, tail=250)


class Commit(Cue):
    """The choice is made at step 12, shows nothing, and is paid at the end."""

    delay = 20

    def pay(self, action, last):
        if self.time == 12:
            self.chosen = action
        return float(last and self.chosen == self.cue)


def test_a_table_of_rewards_holds_what_each_single_change_of_action_earns():
    env = gymnasium.make("popgym:popgym-RepeatPreviousEasy-v0", disable_env_checker=True)
    trial = tabulated(Player("it", env), RULES, 0)
    assert len(trial.decisions) > 40
    for time, (returns,), *_ in trial.decisions[::9]:
        totals = []
        for action in range(4):
            env.reset(seed=trial.episode.seed)
            actions = [*trial.episode.actions[:time], action, *trial.episode.actions[time + 1 :]]
            totals.append(sum(env.step(one)[1] for one in actions))
        assert returns - returns[0] == pytest.approx(np.subtract(totals, totals[0]))


def test_a_choice_that_is_paid_later_is_no_table_and_is_found():
    with pytest.raises(Entangled):
        [tabulated(Player("it", Commit()), RULES, number) for number in range(10)]
    histories = collect(Commit, 100)
    decided = ~np.isnan(histories.forks().returns).all((1, 2))
    assert decided.sum() == 75 and set(histories.padded(range(100)).lengths[decided]) == {13}
    assert qpwm.score(encoders.first_observation(histories), histories).memory > 0.9


@pytest.mark.parametrize("task", ["CartPole-v1", "minigrid:MiniGrid-MemoryS7-v0"])
def test_a_copy_gives_the_returns_of_a_replay_in_fewer_steps(task):
    player, rules = (
        Player("it", gymnasium.make(task)),
        replace(RULES, tail=20, horizon=40, exploring=9),
    )
    copied, replayed = (
        [forked(player, replace(rules, copy=copy), number) for number in (1, 2, 3)]
        for copy in (True, False)
    )
    assert sum(one.steps for one in copied) < sum(one.steps for one in replayed)
    np.testing.assert_equal(*([one.decisions for one in run] for run in (copied, replayed)))


def test_state_that_a_copy_misses_falls_back_on_replays():
    outside = {}

    class Leaky(Commit):
        time = property(lambda _: outside["time"], lambda _, time: outside.update(time=time))

    leaky, sound = (collect(task, 40) for task in (Leaky, Commit))
    for histories in (leaky, sound):
        returns = histories.forks().returns[:, 0]
        cue = encoders.first_observation(histories)[:, 0] > 0
        decided = ~np.isnan(returns).any(1)
        assert decided.sum() > 10 and (returns.argmax(1) == cue)[decided].all()


def test_the_number_of_workers_changes_nothing(monkeypatch):
    monkeypatch.setattr(crew, "_WORTH_WORKERS", 0)
    found, shared = [], []
    monkeypatch.setattr(crew, "delayed", lambda f, real=crew.delayed: shared.append(f) or real(f))
    for workers in (1, 2):
        monkeypatch.setattr(crew, "cpu_count", lambda workers=workers: workers)
        found.append(collect("CartPole-v1", 60, cache=False)._arrays)
    assert len(shared) > 4
    np.testing.assert_equal(*found)


class Alternating(Cue):
    side = 0

    def reset(self, *, seed=None, options=None):
        self.cue, self.time = self.side, 0
        return self.shown(), {}

    def pay(self, action, last):
        self.side ^= last
        return super().pay(action, last)


GLOBAL = variant(pay=lambda self, action, last: np.random.random())  # noqa: NPY002


@pytest.mark.parametrize(
    "task", [Alternating, GLOBAL, lambda: gymnasium.wrappers.NormalizeReward(Cue())]
)
def test_a_task_that_does_not_repeat_itself_is_refused(task):
    with pytest.raises(QpwmError, match="does not repeat itself"):
        collect(task)


@pytest.mark.parametrize(
    "task, options, cause",
    [
        (variant(pay=lambda *_: None), {}, "not one number"),
        (variant(reset=lambda self: None), {}, "must take `seed`"),
        (Cue, {"policy": lambda: 0}, "must take one observation"),
        (Cue, {"arguments": 3}, "must be a dict"),
    ],
)
def test_a_mistake_is_named(task, options, cause):
    with pytest.raises(QpwmError, match=cause):
        collect(task, **options)


def test_a_choice_that_is_paid_beyond_the_horizon_is_found():
    assert np.nanmax(collect(Commit, 8, horizon=15).forks().returns) == 1


def test_a_reward_that_is_not_finite_is_refused():
    with pytest.raises(QpwmError, match="not finite"):
        collect(variant(pay=lambda self, action, last: np.nan if last and action else 0.0))


def test_refused_beliefs_leave_forks_alone_and_say_why(few_draws):
    omitted = variant(
        get_state=lambda self: self.time, set_state=lambda s, t: setattr(s, "time", t)
    )
    with pytest.raises(QpwmError) as refusal:
        collect(omitted, 50, beliefs=True)
    with pytest.warns(UserWarning, match="forks alone"):
        histories = collect(omitted, 100, beliefs=None)
    assert str(refusal.value) in histories.why_no_beliefs
    assert qpwm.score(encoders.first_observation(histories), histories).memory == 1
    for call in (histories.distances, histories.responses, histories.anchors):
        with pytest.raises(QpwmError, match="forks alone"):
            call([0, 1])
    with pytest.raises(QpwmError, match="forks alone"):
        qpwm.PairSampler(histories)


class Pictured(Cue):
    observation_space = spaces.Box(0, 255, (48, 48), np.uint8)

    def shown(self):
        return np.full((48, 48), 0 if self.time else 100 + 100 * self.cue, np.uint8)


def test_images_stay_bytes_through_a_file(tmp_path):
    collect(Pictured, 100).save(tmp_path / "it.npz")
    histories = qpwm.load_histories(tmp_path / "it.npz")
    pictures = histories.padded(range(100), flat=False).observations
    assert pictures.dtype == np.uint8 and pictures.shape == (100, 6, 48, 48)
    assert histories.episode(0)[0][0].shape == (48, 48)
    assert qpwm.score(pictures[:, 0, 0, :1], histories).memory == 1


def test_a_dict_keeps_its_form_and_rewards_come_with_their_observations():
    histories = collect("MiniGrid-MemoryS7-v0", 4, steps=1, cache=False)
    seen = histories.padded(range(4), flat=False).observations
    assert seen["image"].shape[2:] == (7, 7, 3) and seen["image"].dtype == np.uint8
    assert "matching object" in seen["mission"][0, 0]
    dense = collect(cues.Dense, 30)
    _, actions, _ = dense.padded(range(30))
    assert actions.shape[1] > 3 and (dense.rewards(range(30)) == 100 * (actions == 0)).all()


def logs_of(env, count):
    for seed in range(count):
        seen = [env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(env.delay))]
        yield {"observations": seen, "actions": [0] * env.delay, "seed": seed}


def test_logs_with_their_seeds_are_forked_and_checked():
    logs = list(logs_of(Cue(), 60))
    histories = collect(Cue, episodes=logs)
    assert qpwm.score([log["observations"][0] for log in logs], histories).memory == 1
    other = next(log for log in logs if log["observations"][0][0] != logs[0]["observations"][0][0])
    with pytest.raises(QpwmError, match=r"episodes\[1\]: .* do not give its observation 0"):
        collect(Cue, episodes=[logs[0], logs[0] | {"seed": other["seed"]}])
    with pytest.raises(QpwmError, match=r"episodes\[1\] has no seed"):
        collect(Cue, episodes=[logs[0], logs[1] | {"seed": None}])


class Follower:
    """Walks `cues.Corridor` to its choice, which random play of this length would not reach."""

    def __init__(self):
        self.cue = None

    def act(self, seen):
        self.cue = int(seen[0] > 0) if self.cue is None else self.cue
        return self.cue if seen[1] else 2


def test_a_policy_that_remembers_plays_on_after_a_fork():
    histories = collect(variant(cues.Corridor, delay=12), 100, policy=Follower)
    returns = histories.forks().returns
    assert np.nanmax(returns[~np.isnan(returns).all((1, 2))], (1, 2)).min() == 1


def test_exact_returns_are_those_of_random_play(task):
    played = play(tables := task.simulator, random_play(tables, 1), 20_000, 2)
    starts = played.histories.offsets[:-1]
    times = np.arange(len(played.rewards)) - np.repeat(starts, played.histories.lengths)
    earned = np.add.reduceat(played.rewards * DISCOUNT ** (times - 1), starts)
    expected = state_returns(tables)[played.states[starts]].mean()
    assert earned.mean() == pytest.approx(expected, abs=0.01) and abs(expected) > 0.03


@pytest.mark.parametrize("name", in_full("LunarLander, no velocities", "Hopper, no velocities"))
def test_an_engine_that_no_attribute_shows_is_forked(name):
    histories = collect(TASKS[name], 10, steps=3000, horizon=60, cache=False)
    assert np.isfinite(histories.forks().returns).any()


@pytest.mark.full
def test_so_is_an_emulator():
    """Random play seldom changes a point of Pong, so logs say where to fork: before the first."""
    env, logs = TASKS["Pong"](), []
    for seed in range(2):
        seen = [env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(30))]
        logs.append({"observations": seen, "actions": [0] * 30, "seed": seed})
    returns = collect(TASKS["Pong"], episodes=logs, beliefs=False).forks().returns
    assert returns.shape == (2, 2, 6) and (returns == returns.round()).all() and returns.min() < 0


@pytest.mark.parametrize("name", in_full(*TASKS))
def test_each_task_that_the_manual_lists_collects_and_noise_earns_nothing(name):
    histories = collect(TASKS[name], 50, steps=3000, cache=False)
    score = qpwm.score(np.random.default_rng(0).normal(size=(50, 8)), histories)
    assert str(score).startswith("Memory") and not score.memory_interval[0] > 0.15
