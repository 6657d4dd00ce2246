"""Train sheeprl's DreamerV3, and score its world model's state at each checkpoint."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch
import yaml
from common import TASK, mean_return, padded, record
from lightning import Fabric
from sheeprl.algos.dreamer_v3.agent import build_agent
from sheeprl.utils.utils import dotdict
from torch.nn.functional import one_hot

import qpwm

SETTINGS = """
exp=dreamer_v3 env=gym env.id=cards env.wrapper._target_=dreamer.make_env env.capture_video=False
env.sync_env=True env.num_envs=8 fabric.accelerator=cpu buffer.size=100000 buffer.memmap=False
buffer.checkpoint=False checkpoint.keep_last=100 metric.log_level=0 algo.run_test=False
algo=dreamer_v3_XS algo.cnn_keys.encoder=[] algo.cnn_keys.decoder=[] algo.mlp_keys.encoder=[suit]
algo.dense_units=64 algo.world_model.recurrent_model.recurrent_state_size=96
algo.world_model.transition_model.hidden_size=64
algo.world_model.representation_model.hidden_size=64
algo.world_model.stochastic_size=8 algo.world_model.discrete_size=8 algo.horizon=3 algo.gamma=0.5
algo.per_rank_sequence_length=24 algo.learning_starts=512 algo.replay_ratio=0.125
algo.world_model.optimizer.lr=2e-3 algo.actor.optimizer.lr=1e-3 algo.critic.optimizer.lr=1e-3
"""


@torch.no_grad()
def encode(player, observations, actions, lengths):
    """The recurrent state and the posterior's chances after each history's last observation.

    Each history starts from the learned initial state with a zero action, as an episode does. The
    stochastic state that is carried on is the posterior's mode, so no sampling noise is scored.
    """
    rssm, count = player.rssm, len(lengths)
    recurrent, stochastic = rssm.get_initial_states((1, count))
    stochastic, latents = stochastic.flatten(2), []
    taken = one_hot(actions + 1, 1 + player.actions_dim[0])[..., 1:].float()  # -1 becomes zeros
    for seen, action in zip(
        one_hot(observations, 4).float().unbind(1), taken.unbind(1), strict=True
    ):
        recurrent = rssm.recurrent_model(torch.cat([stochastic, action[None]], -1), recurrent)
        logits, _ = rssm._representation(recurrent, player.encoder({"suit": seen[None]}))
        chances = logits.unflatten(-1, (-1, player.discrete_size)).softmax(-1)
        stochastic = one_hot(chances.argmax(-1), player.discrete_size).flatten(2).float()
        latents.append(torch.cat([recurrent, chances.flatten(2)], -1)[0])
    return torch.stack(latents)[lengths - 1, torch.arange(count)]


def make_env(**_):
    """With one-hot observations, and rewards of 1 in size: its reward head has coarse bins."""
    env = gymnasium.wrappers.FlattenObservation(gymnasium.make(TASK))
    env = gymnasium.wrappers.DtypeObservation(env, np.float32)
    return gymnasium.wrappers.TransformReward(env, np.sign)


def load_player(checkpoint):
    config = dotdict(yaml.safe_load((checkpoint.parents[1] / "config.yaml").read_text()))
    config.env.num_envs, state = 1, torch.load(checkpoint, weights_only=False)
    space = gymnasium.spaces.Dict(suit=make_env().observation_space)
    parts = state["world_model"], state["actor"]
    return build_agent(Fabric(accelerator="cpu"), (4,), False, config, space, *parts)[-1]


def policy_of(player):
    player.init_states()

    @torch.no_grad()
    def act(observation):
        seen = {"suit": torch.eye(4)[None, [observation]]}
        return player.get_actions(seen, greedy=True)[0].argmax().item()

    return act


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--steps", type=int, default=48_000)
    parser.add_argument("--histories", type=int, default=500)
    parser.add_argument("--out", default="agents.csv")
    args = parser.parse_args()

    own = f"seed={args.seed} algo.total_steps={args.steps} checkpoint.every={args.steps // 10}"
    own += f" root_dir=dreamer run_name={args.seed}"
    path = os.pathsep.join([str(Path(__file__).resolve().parent), *sys.path])
    command = [sys.executable, "-m", "sheeprl", *SETTINGS.split(), *own.split()]
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.DEVNULL, check=True
    )

    heldout = qpwm.collect(TASK, args.histories)
    run = max(Path(f"logs/runs/dreamer/{args.seed}").glob("version_*"), key=os.path.getmtime)
    for steps, file in sorted(
        (int(f.stem.split("_")[1]), f) for f in run.glob("checkpoint/*.ckpt")
    ):
        torch.manual_seed(0)
        latents = encode(player := load_player(file), *padded(heldout))
        returned = mean_return(lambda player=player: policy_of(player))
        record(args.out, "DreamerV3", args.seed, steps, latents, heldout, returned)
