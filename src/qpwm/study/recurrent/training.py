"""Train one RecurrentPPO for so many steps of the simulator, whoever takes them."""

from collections.abc import Callable
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from qpwm.sb3.response import ResponseCallback, lstm_step
from qpwm.sb3.reward import RewardCallback
from qpwm.study.config.settings import AgentMethod, AgentTask
from qpwm.study.recurrent.rivals import NextObservation, ShuffledResponses, Stress
from qpwm.study.recurrent.tasks import TASKS, Task

POINTS = 100  # of a learning curve
_RANDOM_EPISODES = 50
NETWORK = {"envs": 16, "lstm": 128, "layer": 128}
CALLBACKS: dict[AgentMethod, Callable[[Any], BaseCallback | None]] = {
    "plain": lambda make: None,
    "response": ResponseCallback,
    "shuffled": ShuffledResponses,
    "reward": lambda make: RewardCallback(),
    "next-observation": lambda make: NextObservation(),
    "stress": Stress,
}


class QuickPolicy(RecurrentActorCriticPolicy):
    """sb3-contrib's policy, with the same results in less time.

    That one steps its LSTM in Python if a sequence begins an episode. But the buffer cuts its
    sequences at each beginning, so one call will do.
    """

    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: Any, episode_starts: Tensor, lstm: nn.LSTM
    ) -> Any:
        goes_on = 1 - episode_starts.view(lstm_states[0].shape[1], -1)[:, :1]
        states: Any = tuple(part * goes_on for part in lstm_states)
        if len(features) == len(goes_on):  # as in a rollout
            return lstm_step(lstm, features, states)
        return RecurrentActorCriticPolicy._process_sequence(
            features, states, episode_starts * 0, lstm
        )


def new_model(
    task: Task, seed: int, learning_rate: float, entropy: float, policy: Any = QuickPolicy
) -> RecurrentPPO:
    """Make the agent: one LSTM for actor and critic, with a hidden layer for each."""
    envs = make_vec_env(task.make, NETWORK["envs"])
    return RecurrentPPO(
        policy,
        VecNormalize(envs, norm_obs=False, gamma=task.discount),
        learning_rate,
        n_steps=task.window,
        batch_size=task.window * envs.num_envs // 2,
        n_epochs=4,
        gamma=task.discount,
        ent_coef=entropy,
        policy_kwargs={
            "lstm_hidden_size": NETWORK["lstm"],
            "net_arch": [NETWORK["layer"]],
            "activation_fn": nn.ReLU,
            "shared_lstm": True,
            "enable_critic_lstm": False,
        },
        seed=1000 * seed,  # each environment adds its number, and runs must share none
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
    task: AgentTask,
    method: AgentMethod,
    steps: int,
    seed: int,
    learning_rate: float,
    entropy: float,
) -> pd.DataFrame:
    """Give the learning curve. A point's return is the mean of the episodes since the last."""
    model = new_model(TASKS[task], seed, learning_rate, entropy)
    teacher = CALLBACKS[method](TASKS[task].make)
    curve = Curve(steps, teacher)
    model.learn(steps + model.n_envs, [curve, teacher] if teacher else curve)
    chance = random_return(TASKS[task], seed)
    points = pd.DataFrame(curve.rows).ffill().fillna({"return": chance})
    run = {"domain": task, "condition": method, "seed": seed, "random_return": chance}
    return points.assign(**run, learning_rate=learning_rate, entropy=entropy)


def random_return(task: Task, seed: int) -> float:
    """Estimate what random play earns. It also stands in until a run's first episode has ended."""
    env, total = task.make(), 0.0
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(_RANDOM_EPISODES):
        env.reset()
        ended = cut = False
        while not (ended or cut):
            _, reward, ended, cut, _ = env.step(env.action_space.sample())
            total += float(reward)
    return total / _RANDOM_EPISODES


def best_candidate(curves: pd.DataFrame) -> tuple[float, float]:
    """Choose the learning rate and entropy bonus that earn most in the last quarter of tuning."""
    late = curves[curves["steps"] > 0.75 * curves["steps"].max()]
    rate, entropy = late.groupby(["learning_rate", "entropy"])["return"].mean().idxmax()
    return float(rate), float(entropy)
