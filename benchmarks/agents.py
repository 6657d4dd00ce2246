"""Does the memory score follow what agents achieve? RecurrentPPO, on tasks it was not designed on.

Each run adds its checkpoints to agents.csv beside this file, and a run that is there is not
repeated. An agent's success is its return, scaled from random play's at 0 to the best at 1.
"""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import pandas as pd
import torch
from gymnasium.wrappers import FlattenObservation
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import qpwm
from benchmarks.tasks import Distracted, small_view
from benchmarks.timing import Figures, append_rows

ROWS = Path(__file__).with_suffix(".csv")
FIGURES = "memory", "memory by forks alone", "alignment", "probe"
SEEDS, CHECKPOINTS, STEPS, EPISODES = (10, 11), 8, 12_288, 96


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
                append_rows(ROWS, list(_checkpoints(task, seed)))
    rows = pd.read_csv(ROWS)
    for name, some in [("pooled", rows), *rows.groupby("task")]:
        yield f"{name}: highest success", some["success"].max()
        for figure in FIGURES:
            correlation = some[figure].corr(some["success"], method="spearman")
            yield f"{name}: {figure}", f"{correlation:.2f} over {some[figure].count()} checkpoints"
    for name, query in {"solved": "success > 0.9", "untrained": "steps == 0"}.items():
        for figure, values in rows.query(query)[list(FIGURES)].items():
            yield f"{name} agents: {figure}", f"{values.min():.2f} to {values.max():.2f}"


@cache
def _histories(task: str, beliefs: bool | None) -> Any:
    return qpwm.collect(TASKS[task][0], beliefs=beliefs, progress=False)


def _score(model: RecurrentPPO, histories: Any) -> Any:
    observations, _, lengths = histories.padded(rows := range(len(histories)))
    with torch.no_grad():
        states, _ = model.policy.lstm_actor(torch.tensor(observations).transpose(0, 1))
    return qpwm.score(states[lengths - 1, rows], histories)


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
    chance = None
    for checkpoint in range(CHECKPOINTS + 1):
        if checkpoint:
            model.learn(STEPS, reset_num_timesteps=False)
        trials = make_vec_env(make, 32, 10**6)
        returned, _ = evaluate_policy(model, trials, EPISODES, deterministic=False)
        chance = returned if chance is None else chance  # an untrained policy is uniform
        usual, forks = (_score(model, _histories(task, beliefs)) for beliefs in (None, False))
        found = usual.memory, forks.memory, usual.alignment, usual.probe
        figures = dict(zip(FIGURES, found, strict=True))
        figures["success"] = (returned - chance) / (best - chance)
        run = {"task": task, "seed": seed, "steps": model.num_timesteps}
        yield run | {name: round(float(value), 3) for name, value in figures.items()}
