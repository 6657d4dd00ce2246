"""The callbacks that teach a RecurrentPPO: by forks, and by its own rewards."""

import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from qpwm import QpwmError
from qpwm.sb3 import ResponseCallback, RewardCallback
from tests.cues import Corridor, Cue, variant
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


@pytest.mark.parametrize(
    "callback, remembers",
    [(lambda: None, False), (lambda: ResponseCallback(LONG), True), (RewardCallback, True)],
)
def test_a_callback_teaches_a_cue_that_plain_ppo_loses(callback, remembers, tmp_path):
    learner(LONG).learn(12_000, callback()).save(tmp_path / "agent.zip")
    earned = success(RecurrentPPO.load(tmp_path / "agent.zip"))
    assert earned > 0.95 if remembers else earned < 0.7


@pytest.mark.parametrize("task", [Cue, Corridor])
def test_every_step_of_the_simulator_is_counted_and_within_the_budget(task, tmp_path):
    steps = []

    def step(env, action):
        steps.append(action)
        return task.step(env, action)

    counted = variant(task, step=step)
    model, callback = learner(counted), ResponseCallback(counted, budget=2)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(2000, callback)
    assert len(steps) == model.num_timesteps + callback.simulator_steps
    assert 2 <= callback.simulator_steps / model.num_timesteps < 2.3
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
def test_they_take_images_dicts_normalisation_and_any_actions(make, policy):
    def trained(callback):
        envs = make_vec_env(make, 2)
        if policy != "CnnLstmPolicy":
            envs = VecNormalize(envs, norm_obs_keys=["cue"] if "Multi" in policy else None)
        model = small(envs, policy)
        model.n_epochs = 1
        return model.learn(128, callback).policy.lstm_actor.weight_hh_l0

    plain, discrete = trained(None), not isinstance(make().action_space, spaces.Box)
    for callback in [ResponseCallback(make, budget=8), *[RewardCallback()] * discrete]:
        taught = trained(callback)
        assert taught.isfinite().all() and not torch.equal(taught, plain)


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
        (lambda: ResponseCallback(Cue, weight=-1), "weight must be a number above 0"),
        (lambda: ResponseCallback(Cue, budget=float("inf")), "budget must be a number above 0"),
    ],
)
def test_what_does_not_fit_is_refused(learn, message):
    with pytest.raises(QpwmError, match=message):
        learn()
