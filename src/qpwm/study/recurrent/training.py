"""Train one RecurrentPPO for so many steps of the simulator, whoever takes them."""

from collections.abc import Callable
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from qpwm.sb3.response import ResponseCallback
from qpwm.sb3.reward import RewardCallback
from qpwm.study.recurrent.rivals import NextObservation, ShuffledResponses
from qpwm.study.recurrent.tasks import TASKS, Task

POINTS = 40  # of a learning curve
ENVS, LSTM_SIZE, LAYER_SIZE = 16, 128, 128
CALLBACKS: dict[str, Callable[[Any], BaseCallback | None]] = {
    "plain": lambda make: None,
    "response": ResponseCallback,
    "shuffled": ShuffledResponses,
    "reward": lambda make: RewardCallback(),
    "next-observation": lambda make: NextObservation(),
}


def new_model(task: Task, seed: int, learning_rate: float, entropy: float) -> RecurrentPPO:
    """Make the agent: one LSTM for actor and critic, with a hidden layer for each."""
    envs = VecNormalize(make_vec_env(task.make, ENVS, seed), norm_obs=False, gamma=task.discount)
    return RecurrentPPO(
        "MlpLstmPolicy",
        envs,
        learning_rate,
        n_steps=task.window,
        batch_size=task.window * ENVS // 2,
        n_epochs=4,
        gamma=task.discount,
        ent_coef=entropy,
        policy_kwargs={
            "lstm_hidden_size": LSTM_SIZE,
            "net_arch": [LAYER_SIZE],
            "activation_fn": nn.ReLU,
            "shared_lstm": True,
            "enable_critic_lstm": False,
        },
        seed=seed,
        device="cpu",
    )


class Curve(BaseCallback):
    """Records the returns of the training's own episodes, and stops it when the steps are spent."""

    def __init__(self, steps: int, teacher: BaseCallback | None) -> None:
        super().__init__()
        self._steps, self._teacher, self._began = steps, teacher, process_time()
        self._returns: list[float] = []
        self.rows: list[dict[str, float]] = []

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        self._returns += [info["episode"]["r"] for info in infos if "episode" in info]
        spent = self.num_timesteps + getattr(self._teacher, "simulator_steps", 0)
        while len(self.rows) < min(spent * POINTS // self._steps, POINTS):
            self.rows.append(
                {
                    "steps": (len(self.rows) + 1) * self._steps // POINTS,
                    "own_steps": self.num_timesteps,
                    "seconds": process_time() - self._began,
                    "return": float(np.mean(self._returns)) if self._returns else np.nan,
                }
            )
            self._returns = []
        return len(self.rows) < POINTS


def train(
    task: str, method: str, steps: int, seed: int, learning_rate: float, entropy: float
) -> pd.DataFrame:
    """Give the learning curve. A point's return is the mean of the episodes since the last."""
    model = new_model(TASKS[task], seed, learning_rate, entropy)
    teacher = CALLBACKS[method](TASKS[task].make)
    curve = Curve(steps, teacher)
    model.learn(steps + ENVS, [curve, teacher] if teacher else curve)
    return pd.DataFrame(curve.rows)
