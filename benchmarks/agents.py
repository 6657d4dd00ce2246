"""Does the memory score follow what agents achieve? RecurrentPPO, on tasks it was not designed on.

Each run adds its checkpoints to agents.csv beside this file, and a run that is there is not
repeated. An agent's success is its return, scaled from random play's at 0 to the best at 1.
"""

import csv
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
import torch
from gymnasium.wrappers import FlattenObservation
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import qpwm
from benchmarks.tasks import small_view
from benchmarks.timing import Figures

ROWS = Path(__file__).with_suffix(".csv")
SEEDS, CHECKPOINTS, STEPS, EPISODES = (10, 11), 8, 12_288, 96


class Distracted(gymnasium.Env):
    """One of three cues, then 4 to 8 noisy steps, and then the cue must be named."""

    observation_space, action_space = (
        gymnasium.spaces.Box(-9, 9, (6,)),
        gymnasium.spaces.Discrete(3),
    )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers(3), self.np_random.integers(5, 10)
        return np.eye(6, dtype=np.float32)[self.cue], {}

    def step(self, action: int) -> Any:
        reward, self.left = float(self.left == 0 and action == self.cue), self.left - 1
        seen = np.float32([0, 0, 0, self.left == 0, *self.np_random.normal(size=2)])
        return seen, reward, bool(self.left < 0), False, {}


def _popgym(name: str) -> Callable[[], gymnasium.Env]:
    return lambda: FlattenObservation(gymnasium.make(f"popgym:popgym-{name}-v0"))


# Each task's maker, the agents' discount, and the best return.
TASKS: dict[str, tuple[Callable[[], gymnasium.Env], float, float]] = {
    "Distracted": (Distracted, 0.9, 1),
    "NoisyPositionOnlyCartPoleEasy": (_popgym("NoisyPositionOnlyCartPoleEasy"), 0.95, 1),
    "AutoencodeEasy": (_popgym("AutoencodeEasy"), 0.5, 1),
    "MiniGrid-MemoryS9, 3 x 3": (lambda: FlattenObservation(small_view("MemoryS9")), 0.99, 1),
}


def run() -> Figures:
    for seed in SEEDS:
        for task in TASKS:
            if (
                not ROWS.exists()
                or pd.read_csv(ROWS).query("task == @task and seed == @seed").empty
            ):
                _append(list(_checkpoints(task, seed)))
    rows = pd.read_csv(ROWS)
    for name, some in [("pooled", rows), *rows.groupby("task")]:
        yield f"{name}: checkpoints with a score", int(some["memory"].count())
        yield f"{name}: rank correlation", some["memory"].corr(some["success"], method="spearman")
        yield f"{name}: highest success", some["success"].max()
    for name, some in {
        "solved": rows.query("success > 0.9"),
        "untrained": rows.query("steps == 0"),
    }.items():
        yield f"{name} agents: memory", f"{some['memory'].min():.2f} to {some['memory'].max():.2f}"


@cache
def _histories(task: str) -> Any:
    return qpwm.collect(TASKS[task][0], beliefs=False, progress=False)


def _checkpoints(task: str, seed: int) -> Iterator[dict[str, Any]]:
    """Train one agent, and give its memory score and its success as it learns."""
    make, discount, best = TASKS[task]
    envs = VecNormalize(make_vec_env(make, 32, seed), norm_obs=False, gamma=discount)
    network = {
        "lstm_hidden_size": 64,
        "net_arch": [],
        "enable_critic_lstm": False,
        "shared_lstm": True,
    }
    sizes = {"n_steps": 64, "batch_size": 512, "n_epochs": 4, "learning_rate": 3e-3}
    model = RecurrentPPO(
        "MlpLstmPolicy",
        envs,
        gamma=discount,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
        **sizes,
    )
    histories, chance = _histories(task), None
    observations, _, lengths = histories.padded(rows := range(len(histories)))
    for checkpoint in range(CHECKPOINTS + 1):
        if checkpoint:
            model.learn(STEPS, reset_num_timesteps=False)
        with torch.no_grad():
            states, _ = model.policy.lstm_actor(torch.tensor(observations).transpose(0, 1))
        trials = make_vec_env(make, 32, 10**6)
        returned, _ = evaluate_policy(model, trials, EPISODES, deterministic=False)
        chance = returned if chance is None else chance  # an untrained policy is uniform
        memory = qpwm.score(states[lengths - 1, rows], histories).memory
        figures = {"memory": memory, "success": (returned - chance) / (best - chance)}
        run = {"task": task, "seed": seed, "steps": model.num_timesteps}
        yield run | {name: round(float(value), 3) for name, value in figures.items()}


def _append(rows: list[dict[str, Any]]) -> None:
    with ROWS.open("a", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerows(rows)
