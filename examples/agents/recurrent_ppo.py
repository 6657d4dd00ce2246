"""Train sb3-contrib's RecurrentPPO, with or without StressLoss, and score its LSTM as it learns."""

import argparse

import numpy as np
import torch
from common import TASK, mean_return, padded, record
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import qpwm


def encode(policy, observations, lengths):
    """The actor's hidden state after each history's last observation.

    Every history starts an episode, so the state starts at zero and is never reset. Padding comes
    after a history's end, so it cannot reach the state that is taken.
    """
    features = policy.extract_features(observations.flatten(0, 1))
    states, _ = policy.lstm_actor(features.unflatten(0, observations.shape[:2]).transpose(0, 1))
    return states[lengths - 1, torch.arange(len(lengths))]


def add_stress(model, histories, coefficient, seed):
    """Adds the loss's gradient to PPO's own before each of its steps, and clips the sum."""
    (observations, _, lengths), sampler = padded(histories), qpwm.PairSampler(histories, seed)

    def before_step(*_):
        rows, test_distances = sampler.sample(64)
        latents = encode(model.policy, observations[rows], lengths[rows])
        (coefficient * qpwm.StressLoss()(latents, test_distances)).backward()
        torch.nn.utils.clip_grad_norm_(model.policy.parameters(), model.max_grad_norm)

    model.policy.optimizer.register_step_pre_hook(before_step)


def policy_of(model):
    state = None

    def act(observation):
        nonlocal state
        action, state = model.predict(np.array([observation]), state, deterministic=True)
        return action.item()

    return act


def new_model(seed):
    env = VecNormalize(make_vec_env(TASK, n_envs=32, seed=seed), norm_obs=False, gamma=0.5)
    # An answer is paid at once, so a low discount loses nothing.
    return RecurrentPPO(
        "MlpLstmPolicy",
        env,
        n_steps=51,
        batch_size=408,
        n_epochs=4,
        gamma=0.5,
        learning_rate=3e-3,
        policy_kwargs={
            "lstm_hidden_size": 64,
            "net_arch": [],
            "enable_critic_lstm": False,
            "shared_lstm": True,
        },
        seed=seed,
        device="cpu",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--stress", type=float, default=0, help="its coefficient")
    parser.add_argument("--rounds", type=int, default=12, help="each of 8,160 steps")
    parser.add_argument("--histories", type=int, default=500)
    parser.add_argument("--out", default="agents.csv")
    args = parser.parse_args()

    heldout, model = qpwm.collect(TASK, args.histories), new_model(args.seed)
    observations, _, lengths = padded(heldout)
    if args.stress:
        add_stress(model, qpwm.collect(TASK, args.histories, seed=1), args.stress, args.seed)
    name = "RecurrentPPO" + f" + {args.stress:g} stress" * bool(args.stress)
    for round_ in range(args.rounds + 1):
        if round_:
            model.learn(8160, reset_num_timesteps=False)
        with torch.no_grad():
            latents = encode(model.policy, observations, lengths)
        returned = mean_return(lambda: policy_of(model))
        record(args.out, name, args.seed, model.num_timesteps, latents, heldout, returned)
