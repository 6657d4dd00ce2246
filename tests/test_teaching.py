"""The callbacks that teach a RecurrentPPO: by forks, and by its own rewards."""

import warnings
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from qpwm import QpwmError
from qpwm.collecting.forks.supply import Supply
from qpwm.sb3 import ResponseCallback, RewardCallback
from tests.cues import Corridor, Cue, Masked, variant
from tests.test_sb3 import BOTH, CARDS, PICTURES, picture, shown_as, small

LONG = variant(delay=30)


def learner(task):
    """An agent whose window of 8 steps is too short for the task's cue."""
    network = {"lstm_hidden_size": 32, "net_arch": [], "enable_critic_lstm": False}
    sizes = {"n_steps": 8, "batch_size": 128, "n_epochs": 4, "learning_rate": 3e-3}
    envs = make_vec_env(task, 16)
    return RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=network, seed=0, **sizes)


def success(model):
    return evaluate_policy(model, make_vec_env(LONG, 20, seed=100), 100)[0]


def test_forks_teach_a_cue_that_plain_ppo_loses(tmp_path):
    learner(LONG).learn(6000, ResponseCallback(LONG)).save(tmp_path / "agent.zip")
    assert success(RecurrentPPO.load(tmp_path / "agent.zip")) > 0.95
    assert success(learner(LONG).learn(12_000)) < 0.7


def test_so_do_rewards_though_less_steadily():
    model, callback = learner(LONG), RewardCallback()
    stages = (model.learn(3000, callback, reset_num_timesteps=False) for _ in range(5))
    assert any(success(stage) > 0.95 for stage in stages)


def test_an_episode_with_no_end_is_cut_and_keeps_its_own_rewards():
    def step(env, action):
        return env.shown(), float(action == env.cue), False, False, {}

    model, callback = small(variant(step=step)()), RewardCallback()
    model.n_epochs = 1
    with pytest.warns(UserWarning, match="taught nothing"):
        model.learn(1100, callback)
    (lesson,) = callback._lessons.drawn(5, np.random.default_rng(0))
    actions, rewards = lesson.targets.T
    assert lesson.length == 1000 and (rewards == (actions == (lesson.observations[0, 0] > 0))).all()


class FirstAnswer(Cue):
    """It pays at the end for the first action, which a table of rewards can miss at first."""

    def pay(self, action, last):
        self.answer = self.answer if self.time else action
        return super().pay(self.answer, last)


@pytest.mark.parametrize("budget", [0.2, 8])
@pytest.mark.parametrize("seed", range(3))
def test_no_lesson_is_kept_from_a_way_of_forking_that_proved_wrong(budget, seed):
    model, callback = small(FirstAnswer()), ResponseCallback(FirstAnswer, budget=budget)
    model.seed, model.n_epochs = seed, 1
    with warnings.catch_warnings(action="ignore"):  # that it has too few lessons
        model.learn(320, callback)
    steps = {int(step) for lesson in callback._lessons._kept for step in lesson.steps}
    assert callback._supply._method.__name__ == "forked" and steps <= {0}


def test_forks_play_a_squashed_policy_within_its_bounds():
    taken = []
    make = acting_in(spaces.Box(0, 10, (1,)), lambda action: taken.append(action) or action[0] > 5)
    options = {"lstm_hidden_size": 8, "squash_output": True, "log_std_init": -3}
    model = RecurrentPPO("MlpLstmPolicy", make(), n_steps=16, use_sde=True, policy_kwargs=options)
    callback = ResponseCallback(make)
    callback.init_callback(model)
    act = callback._actor.start(callback._player.actions, np.random.default_rng(0))
    with torch.no_grad():
        callback._player.reset(0)
        callback._player.step(act(callback._player.seen))
    assert taken[-1] == pytest.approx(5, abs=0.5)


def test_a_built_in_task_is_given_by_its_name():
    model, callback = small(gymnasium.make("qpwm/GridWorld-v0")), ResponseCallback("gridworld")
    with pytest.warns(UserWarning, match="taught nothing"):
        model.learn(16, callback)
    assert callback.simulator_steps >= 16


@pytest.mark.parametrize("new_callback", [ResponseCallback, lambda make: RewardCallback()])
def test_pictures_may_be_transposed_outside_vecnormalize(new_callback):
    make = shown_as(PICTURES, picture)
    model = small(VecNormalize(make_vec_env(make, 4), norm_obs=False), "CnnLstmPolicy")
    model.n_epochs, callback = 1, new_callback(make)
    model.learn(320, callback)
    assert callback._gaps


def test_frames_may_not_be_stacked_outside_it():
    model = small(VecFrameStack(VecNormalize(make_vec_env(Cue)), 2))
    with pytest.raises(QpwmError, match="outermost wrapper"):
        model.learn(16, RewardCallback())


def test_it_warns_of_overfitting_where_rewards_are_luck():
    def shown(env):
        return env.np_random.uniform(-1, 1, 2).astype(np.float32)

    task = variant(shown=shown)
    with pytest.warns(UserWarning, match="has overfitted"):
        learner(task).learn(10_000, ResponseCallback(task, budget=0.1))


@pytest.mark.parametrize("task", [Cue, Corridor])
def test_every_step_of_the_simulator_is_counted_and_within_the_budget(task, tmp_path, monkeypatch):
    steps, trials, more = [], [], Supply.more

    def watched(*given):
        trials.extend((found := more(*given))[0])
        return found

    def step(env, action):
        steps.append(action)
        return task.step(env, action)

    monkeypatch.setattr(Supply, "more", watched)
    counted = variant(task, step=step)
    model, callback = learner(counted), ResponseCallback(counted, budget=2)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(2000, callback)
    model.logger.close()
    assert len(steps) == model.num_timesteps + callback.simulator_steps
    assert 0 <= callback.simulator_steps - 2 * model.num_timesteps < trials[-1].steps
    logged = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)
    assert np.nanmax(logged["responsesimulator_steps"]) == callback.simulator_steps
    assert 0 < np.nanmin(logged["responseheldout"]) < 1


def acting_in(space, choose):
    return lambda: wrappers.TransformAction(Cue(), choose, space)


@pytest.mark.parametrize(
    "make, policy",
    [
        (shown_as(PICTURES, picture), "CnnLstmPolicy"),
        (shown_as(BOTH, lambda seen: {"cue": seen, "view": picture(seen)}), "MultiInputLstmPolicy"),
        (acting_in(spaces.MultiDiscrete([3, 2]), lambda action: action[1]), "MlpLstmPolicy"),
        (acting_in(spaces.Box(-1, 1, (1,)), lambda action: action[0] > 0), "MlpLstmPolicy"),
    ],
)
@pytest.mark.filterwarnings("error:.*taught nothing")
def test_they_take_images_dicts_normalisation_and_any_actions(make, policy):
    def trained(callback):
        envs = make_vec_env(make, 2)
        if policy != "CnnLstmPolicy":
            envs = VecNormalize(envs, norm_obs_keys=["cue"] if "Multi" in policy else None)
        model = small(envs, policy)
        model.n_epochs = 1
        return model.learn(128, callback).policy.lstm_actor.weight_hh_l0

    discrete = not isinstance(make().action_space, spaces.Box)
    for new in [partial(ResponseCallback, make, budget=24), *[RewardCallback] * discrete]:
        lightly, firmly = trained(new(weight=0.1)), trained(new(weight=1))
        assert firmly.isfinite().all() and not torch.equal(lightly, firmly)


def test_a_seed_repeats_the_training_and_a_later_one_is_left_alone():
    def taught():
        return small(Cue()).learn(200, callback := ResponseCallback(Cue, budget=4)), callback

    (first, callback), (second, _) = taught(), taught()
    assert all(map(torch.equal, first.policy.parameters(), second.policy.parameters()))
    head = [parameter.clone() for parameter in callback.head.parameters()]
    first.learn(32)
    assert all(map(torch.equal, head, callback.head.parameters()))
    first.learn(32, callback)
    assert not all(map(torch.equal, head, callback.head.parameters()))
    with pytest.raises(QpwmError, match="has taught another model"):
        second.learn(32, callback)


def test_it_says_so_if_it_had_nothing_to_teach():
    task = variant(chance=1)
    with pytest.warns(UserWarning, match="taught nothing"):
        small(task()).learn(200, ResponseCallback(task, budget=4))


@pytest.mark.parametrize(
    "learn, message",
    [
        (lambda: small(env := Cue()).learn(16, ResponseCallback(env)), "the very environment"),
        (lambda: small(Cue()).learn(16, ResponseCallback(CARDS)), "that it was trained on"),
        (lambda: PPO("MlpPolicy", Cue()).learn(16, RewardCallback()), "no RecurrentPPO"),
        (lambda: small("Pendulum-v1").learn(16, RewardCallback()), "needs Discrete"),
        (lambda: ResponseCallback(Masked), "has action masks"),
        (lambda: ResponseCallback(Cue, weight=-1), "weight must be a number above 0"),
        (lambda: ResponseCallback(Cue, budget=float("inf")), "budget must be a number above 0"),
    ],
)
def test_what_does_not_fit_is_refused(learn, message):
    with pytest.raises(QpwmError, match=message):
        learn()
