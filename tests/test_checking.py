"""Our copy of a task against the real thing: what is refused, by which name, and what works."""

import random
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from scipy.stats import ks_2samp

import qpwm
from qpwm import QpwmError
from qpwm.study.agent.planning.evaluation import evaluate_policy
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.episodes import random_play
from qpwm.tasks.gym import checking, walking
from qpwm.tasks.gym import spaces as our_spaces
from qpwm.tasks.gym.checking import checked
from qpwm.tasks.gym.environment import Environment
from qpwm.tasks.gym.sources import lent
from qpwm.tasks.gym.states import key_of
from qpwm.tasks.settings import TaskSettings
from tests import cues
from tests.cues import Cue, variant
from tests.running import in_full

collect = partial(qpwm.collect, beliefs=True, progress=False)


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(walking, "START_DRAWS", 1000)


def check(task, horizon=None, **arguments):
    if isinstance(task, str):
        return checked(Environment(task, arguments), horizon)
    with lent(task) as source:
        return checked(Environment(source, arguments), horizon)


def kept_in(holder):
    """A cue of 1 in 30 that no attribute of the instance holds."""
    cue = property(lambda _: holder["cue"], lambda _, cue: holder.update(cue=cue))
    return variant(chance=1 / 30, cue=cue)


class OnItsClass(Cue):
    chance = 1 / 30

    def reset(self, **given):
        found = super().reset(**given)
        OnItsClass.cue = vars(self).pop("cue")
        return found


TIME_ALONE = {
    "get_state": lambda env: env.time,
    "set_state": lambda env, s: setattr(env, "time", s),
}


@pytest.mark.parametrize("task", [variant(chance=1 / 30, **TIME_ALONE), kept_in({}), OnItsClass])
def test_a_rare_cue_that_the_state_omits_is_refused(task):
    with pytest.raises(QpwmError, match=r"saved state of \w+ omits something.*gave reward"):
        check(task)


def test_state_that_is_carried_between_episodes_is_refused():
    class Alternating(Cue):
        side = 0

        def reset(self, **given):
            super().reset(**given)
            self.cue = self.side
            return self.shown(), {}

        def pay(self, action, last):
            self.side ^= last
            return super().pay(action, last)

    with pytest.raises(QpwmError, match="Carry nothing over from one episode to the next"):
        check(Alternating)


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeReward, wrappers.NormalizeObservation])
def test_a_wrapper_that_adapts_is_named(wrapper):
    with pytest.raises(QpwmError, match=f"with its wrapper {wrapper.__name__}, and can without"):
        check(wrappers.ClipReward(wrapper(wrappers.TimeLimit(Cue(), 9)), -9, 9))


@pytest.mark.parametrize(
    ("draw", "name"),
    [(random.random, "`random`"), (np.random.random, "`np.random`")],
)
def test_a_global_generator_is_named(draw, name):
    with pytest.raises(QpwmError, match=f"global generator of {name}"):
        check(variant(pay=lambda *_: draw()))


def test_a_spaces_generator_is_named():
    with pytest.raises(QpwmError, match=r"draws from action_space\.sample\(\)"):
        check(variant(pay=lambda self, *_: float(self.action_space.sample())))


def test_a_reward_at_truncation_is_named():
    class Bonus(gymnasium.Wrapper):
        def step(self, action):
            seen, reward, terminated, truncated, info = self.env.step(action)
            return seen, reward + truncated, terminated, truncated, info

    with pytest.raises(
        QpwmError, match=r"wrapper Bonus.*pays a reward at truncation \(1 at step 4"
    ):
        check(Bonus(wrappers.TimeLimit(Cue(), 4)))


@pytest.mark.parametrize(
    ("module", "engine"),
    [("ale_py._ale_py", "Atari"), ("mujoco._structs", "MuJoCo"), ("Box2D", "Box2D")],
)
def test_an_engine_is_named(module, engine):
    env = Cue()
    env.world = type("World", (), {"__module__": module})()
    with pytest.raises(QpwmError, match=f"keeps its state in the {engine}"):
        check(env)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_rare_reward_that_is_not_finite_is_refused(value):
    def pay(self, action, last):
        self.run = self.run + 1 if action and self.time else 0
        return value if self.run == 13 else Cue.pay(self, action, last)

    with pytest.raises(QpwmError, match="which is not finite"):
        collect(variant(delay=14, pay=pay, run=0))


def test_a_state_too_slow_to_copy_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(checking, "_PATIENCE", 1)  # so that no machine is quick enough
    with pytest.raises(QpwmError, match=r"too slow to copy.*get_state"):
        check("MiniGrid-DoorKey-5x5-v0")


def test_a_state_that_is_a_graph_of_objects_is_walked_once():
    def grid(marked):
        cells = [SimpleNamespace(marked=number == marked) for number in range(16)]
        for cell in cells:
            cell.neighbours = cells  # there are 16! paths through these
        return cells

    assert key_of(grid(3)) == key_of(grid(3)) != key_of(grid(4))


def test_a_redraw_that_changes_what_was_shown_is_refused():
    def redraw(self):
        self.cue = int(self.np_random.integers(2))

    paying = variant(delay=10, pay=lambda self, action, _: float(action == self.cue))
    with pytest.raises(QpwmError, match=r"redraw_unseen\(\) changes the task"):
        check(variant(paying, redraw_unseen=redraw))


@pytest.mark.full
@pytest.mark.parametrize("name", ["RepeatFirst", "RepeatPrevious", "CountRecall", "Autoencode"])
def test_shuffling_what_is_left_of_a_deck_leaves_its_returns_as_they_were(name):
    ours = Environment(source := f"popgym-{name}Easy-v0", {})
    real, returns = gymnasium.make(source), np.zeros((2, 200))
    for seed in range(200):
        real.reset(seed=seed), ours.real_reset(1000 + seed)
        for _, draw in ours.random_moves(seed, ours.limit):
            returns[:, seed] += real.step(1)[1], ours.play(1, draw).reward
    assert ks_2samp(*returns.round(6), method="asymp").pvalue > 0.001


def test_a_monitor_just_works_and_logs_no_rollout(monkeypatch):
    class Monitor(gymnasium.Wrapper):
        __module__ = "stable_baselines3.common.monitor"

        def step(self, action):
            raise AssertionError("it was stepped")

    env = wrappers.ClipReward(Monitor(Cue()), -9, 9)
    assert collect(env, 20).reliability is None and isinstance(env.env, Monitor)


@pytest.mark.full
def test_an_environment_from_make_vec_env_works(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3.common.env_util")
    (env,) = sb3.make_vec_env(Cue, monitor_dir=str(tmp_path)).envs
    assert (collect(env, 20).distances(range(20)) == collect(Cue, 20).distances(range(20))).all()
    assert len((tmp_path / "0.monitor.csv").read_text().splitlines()) == 2


class Hurried(variant(**TIME_ALONE, chance=0, delay=99)):
    def reset(self, **given):
        self.steps = 0
        return super().reset(**given)

    def step(self, action):
        self.steps += 1
        return *super().step(action)[:3], self.steps == 3, {}


@pytest.mark.parametrize(
    ("task", "arguments", "wanted", "horizon"),
    [
        ("FrozenLake-v1", {"max_episode_steps": 8}, 30, 8),
        ("FrozenLake-v1", {}, None, 100),
        ("FrozenLake-v1", {}, 30, 30),
        ("MiniGrid-MemoryS7-v0", {"max_steps": 9}, 30, 9),
        ("popgym-AutoencodeEasy-v0", {}, None, 103),
        (Hurried, {}, 30, 3),
        (Cue, {}, None, 50),
        (variant(delay=70), {}, None, 71),
        *in_full((variant(delay=5000), {}, None, 50)),
    ],
)
def test_the_horizon_is_the_tasks_own_and_never_beyond_its_limit(task, arguments, wanted, horizon):
    assert check(task, wanted, **arguments).horizon == horizon


def test_the_workflows_random_return_is_that_of_the_real_task():
    arguments = {"max_episode_steps": 8, "desc": ["SFF", "FFF", "FFG"], "is_slippery": False}
    split = compile_custom(TaskSettings("FrozenLake-v1", arguments)).split
    played = evaluate_policy(split, random_play(split.simulator, 0), 0, "id", 4000)
    moves = gymnasium.make("FrozenLake-v1", **arguments).unwrapped.P
    chances = np.zeros((9, 9))
    for cell, action in np.ndindex(9, 4):
        chances[cell, moves[cell][action][0][1]] += 0.25
    true = np.linalg.matrix_power(chances, 8)[0, 8]
    assert played["total_reward"].mean() == pytest.approx(true, abs=0.02)


def test_histories_hold_legal_actions_alone_and_evenly():
    _, actions, lengths = collect(cues.Masked, 300).padded(range(300))
    assert (actions == 2).any(0).tolist() == [False, False, False, True, False, False]
    assert np.mean(actions[lengths > 1, 1]) == pytest.approx(0.5, abs=0.1)


def test_a_policy_or_a_log_that_breaks_the_masks_is_refused():
    with pytest.raises(QpwmError, match=r"action 2 after 0 steps, where action_masks\(\) forbids"):
        collect(cues.Masked, 5, lambda seen: 2)
    with pytest.raises(QpwmError, match=r"episodes\[0\]: its action 0 is one that action_masks"):
        collect(cues.Masked, episodes=[([[1, 0], [0, 0]], [2])] * 2)


def test_masks_that_tell_what_no_observation_does_are_refused():
    blind = variant(
        cues.Masked,
        shown=lambda self: np.float32([0, 0]),
        action_masks=lambda self: [True, True, self.cue],
    )
    with pytest.raises(QpwmError, match="Add the mask to the observation"):
        check(blind)


def test_masks_of_several_choices_are_laid_out_as_in_sb3_contrib():
    legal = our_spaces.Actions("mine", spaces.MultiDiscrete([2, 3])).allowed([0, 1, 1, 0, 1])
    assert np.flatnonzero(legal).tolist() == [3, 5]


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("extra", ["first", "last"])
def test_the_extra_step_of_a_vector_environment_is_named(extra, marked):
    envs = gymnasium.vector.SyncVectorEnv([Cue])
    seen, ends = [envs.reset(seed=0)[0][0]], []
    for _ in range(13):
        observations, _, terminated, _, _ = envs.step(np.array([0]))
        seen.append(observations[0]), ends.append(bool(terminated[0]))
    start, stop = (6, 13) if extra == "first" else (0, 7)
    log = {"observations": seen[start : stop + 1], "actions": [0] * 7}
    with pytest.raises(QpwmError, match="autoreset"):
        collect(Cue, episodes=[log | ({"terminations": ends[start:stop]} if marked else {})] * 2)


def test_one_of_is_refused_with_a_fix_that_works():
    space = spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (3,))])

    def shown(self):
        return (1, np.ones(3, np.float32)) if self.time else (0, np.int64(self.cue))

    env = variant(observation_space=space, shown=shown)()
    with pytest.raises(QpwmError, match=r"OneOf.*FlattenObservation"):
        collect(env, 20)
    assert collect(wrappers.FlattenObservation(env), 20).distances(range(20)).max() > 0.5


def test_text_is_flattened_alike_whatever_order_an_old_gymnasium_keeps(monkeypatch):
    monkeypatch.setattr(our_spaces, "_ORDERS_LETTERS", False)
    for letters in ("abc", "cab"):
        ours = our_spaces.Observations("mine", spaces.Text(3, charset=letters))
        assert ours.flat("ca").tolist() == [2, 0, 3] and ours.native(ours.flat("ca")) == "ca"
