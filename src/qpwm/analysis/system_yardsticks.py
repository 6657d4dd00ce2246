"""The yardsticks of a `System`."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from qpwm.beliefs.parameters import normalised, step_log_likelihoods
from qpwm.planning.cem import cem, plan_draws
from qpwm.settings import PlannerSettings, ReplaySettings
from qpwm.simulation.collection import play_behaviours
from qpwm.simulation.episodes import Policy, ragged
from qpwm.simulation.systems import System

_VALUE_EPISODES = 1000
_VALUE_DEGREE = 4


def controller(system: System, experts: np.ndarray) -> Policy:
    """The first expert, on the observation alone. Where it never fails, it is optimal."""

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, seen: np.ndarray) -> np.ndarray:
        unknown_parameter = np.pad(seen, ((0, 0), (0, 1)))
        return system.advice(experts, np.zeros_like(episodes), unknown_parameter).argmax(1)

    return policy


class SimulatorCem:
    """CEM on the true mean dynamics under the exact belief, then the replay's own value."""

    def __init__(
        self,
        system: System,
        experts: np.ndarray,
        planner: PlannerSettings,
        replay: ReplaySettings,
        discount: float,
        key: int,
    ) -> None:
        self._system, self._planner, self._discount, self._key = system, planner, discount, key
        self._fit_value(experts, replay)

    def __call__(
        self, time: int, episodes: np.ndarray, _: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        if time == 0:
            self._evidence = np.zeros((len(episodes), len(self._system.parameters)))
            self._seen, self._actions = seen.copy(), np.zeros_like(episodes)
        else:
            last = self._seen[episodes], self._actions[episodes]
            self._evidence[episodes] += step_log_likelihoods(self._system, *last, seen)
        beliefs = normalised(self._evidence[episodes])
        draws = plan_draws(self._planner, self._key, episodes, time)
        actions = cem(
            lambda plans: self._score(seen, beliefs, plans), draws, 2, self._planner.elites
        )
        self._seen[episodes], self._actions[episodes] = seen, actions.numpy()
        return actions.numpy()

    def _score(self, seen: np.ndarray, beliefs: np.ndarray, plans: Tensor) -> Tensor:
        dynamics, parameters = self._system.dynamics, self._system.parameters.astype(np.float32)
        x, returns, running = seen[:, None, None], np.float32(0), np.True_  # to be [E, plans, V]
        for depth, actions in enumerate(plans.float().numpy().transpose(2, 0, 1)):
            x = dynamics.mean_step(x, parameters, actions[..., None])
            running = running & ~dynamics.failed(x)
            returns = returns + self._discount**depth * running * dynamics.reward(x)
        value = (self._monomials(x) @ self._coefficients).clip(0, 1 / (1 - self._discount))
        returns = returns + self._discount ** plans.shape[2] * running * value
        return torch.from_numpy((returns * beliefs[:, None]).sum(-1))

    def _fit_value(self, experts: np.ndarray, replay: ReplaySettings) -> None:
        """A polynomial fit to the behaviours' discounted returns, away from the horizon's cut."""
        played = play_behaviours(self._system, experts, replay, _VALUE_EPISODES, 0, "yardstick")
        steps = owner, time = ragged(played.histories.lengths)
        returns = np.zeros((_VALUE_EPISODES, self._system.horizon + 2))
        returns[steps] = played.rewards
        for t in reversed(range(self._system.horizon)):
            returns[:, t] += self._discount * returns[:, t + 1]
        used = (time < self._system.horizon // 2) & ~played.terminal
        seen = played.histories.observations[used]
        self._limits = np.quantile(np.abs(seen), 0.995, axis=0).astype(np.float32)
        fit = np.linalg.lstsq(self._monomials(seen).astype(float), returns[owner, time + 1][used])
        self._coefficients = fit[0].astype(np.float32)

    def _monomials(self, x: np.ndarray) -> np.ndarray:
        # A polynomial is not to be trusted outside its data.
        scaled = np.moveaxis((x / self._limits).clip(-1, 1), -1, 0).copy()
        terms: dict[tuple[int, ...], np.ndarray] = {(): np.ones_like(scaled[0])}
        for degree in range(1, _VALUE_DEGREE + 1):
            for powers in combinations_with_replacement(range(len(scaled)), degree):
                terms[powers] = terms[powers[:-1]] * scaled[powers[-1]]
        return np.moveaxis(np.stack(list(terms.values())), 0, -1)
