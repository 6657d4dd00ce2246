"""RecurrentPPO as an agent for `diagnose`, and the callback that logs its memory score."""

import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

import qpwm
from qpwm import QpwmError
from qpwm.cli.main import main
from tests.cues import Cue, variant

CARDS = "popgym:popgym-RepeatPreviousEasy-v0"


def small(env, policy="MlpLstmPolicy", **more):
    sizes = {"lstm_hidden_size": 8, "net_arch": [], "n_lstm_layers": 2} | more
    return RecurrentPPO(policy, env, n_steps=16, batch_size=16, policy_kwargs=sizes, seed=0)


def shown_as(space, show):
    return lambda: wrappers.TransformObservation(Cue(), show, space)


def picture(seen):
    return np.full((36, 36, 3), 100 + 100 * seen[0], np.uint8)


PICTURES = spaces.Box(0, 255, (36, 36, 3), np.uint8)
BOTH = spaces.Dict(cue=Cue.observation_space, view=PICTURES)


@pytest.mark.parametrize(
    "make, policy",
    [
        (Cue, "MlpLstmPolicy"),
        (shown_as(PICTURES, picture), "CnnLstmPolicy"),
        (shown_as(BOTH, lambda seen: {"cue": seen, "view": picture(seen)}), "MultiInputLstmPolicy"),
    ],
)
def test_the_adapter_steps_as_the_model_does_through_its_own_wrappers(make, policy):
    envs = make_vec_env(make, 2, seed=0)
    if policy != "CnnLstmPolicy":
        envs = VecNormalize(envs, norm_obs_keys=None if make is Cue else ["cue"])
    model, env = small(envs, policy).learn(32), make()
    envs.training = False
    agent = qpwm.sb3.Agent(model).on("it", env.observation_space, env.action_space)
    envs.seed(5)
    ours, theirs = (agent.initial(), env.reset(seed=5)[0]), (None, model.get_env().reset())
    for _ in range(4):
        state, action = agent.step(*ours, None, 0)
        actions, states = model.predict(theirs[1], theirs[0], deterministic=True)
        assert action == actions[0] and state[1] == pytest.approx(states[1][:, 0], abs=1e-5)
        ours, theirs = (state, env.step(action)[0]), (states, model.get_env().step(actions)[0])
    assert qpwm.diagnose(model, make, steps=1500, progress=False).choices > 40


def test_a_model_that_saw_a_task_flat_is_given_its_id():
    model = small(wrappers.FlattenObservation(gymnasium.make(CARDS)))
    assert qpwm.diagnose(model, CARDS, steps=8000, progress=False).delay == 3


@pytest.mark.parametrize(
    "model, task, message",
    [
        (lambda: small(Cue()), CARDS, r"acts in Discrete\(2\), and .* in Discrete\(4\)"),
        (lambda: small(Cue()), "CartPole-v1", "with the wrappers that it was trained with"),
        (lambda: PPO("MlpPolicy", Cue()), Cue, "A PPO is no RecurrentPPO"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, task, message):
    with pytest.raises(QpwmError, match=message):
        qpwm.diagnose(model(), task, progress=False)


def test_the_command_asks_for_statistics_that_the_file_lacks(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    envs = VecNormalize(make_vec_env("CartPole-v1"))
    small(envs).learn(16).save("agent.zip")
    envs.save("statistics.pkl")
    words = ["qpwm", "diagnose", "agent.zip", "CartPole-v1", "--steps=500"]
    monkeypatch.setattr(sys, "argv", words)
    with pytest.raises(SystemExit, match="trained with VecNormalize"):
        main()
    monkeypatch.setattr(sys, "argv", [*words, "--normalize=statistics.pkl"])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    printed = capsys.readouterr()
    assert "Needed?" in printed.out and "runs the pickles" in printed.err


def test_the_callback_logs_the_score_and_leaves_the_training_alone(tmp_path):
    task = variant(delay=1)
    callback = qpwm.sb3.MemoryCallback(task, every=32)
    plain, watched = small(task()).learn(64), small(task())
    watched.set_logger(configure(str(tmp_path), ["csv"]))
    watched.learn(64, callback)
    watched.logger.close()
    assert all(map(torch.equal, plain.policy.parameters(), watched.policy.parameters()))
    logged = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)["memoryscore"]
    assert np.isnan(logged[::2]).all() and (logged[1::2] > 0.9).all()
