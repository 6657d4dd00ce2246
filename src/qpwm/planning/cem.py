"""The cross-entropy method over sequences of discrete actions, for many episodes at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from qpwm.config.settings import PlannerSettings
from qpwm.streams import stream
from qpwm.tasks.task import Search

Scorer = Callable[[Tensor], Tensor]  # plans [E, population, horizon] -> returns [E, population]


def plan_draws(settings: PlannerSettings, key: int, episodes: np.ndarray, time: int) -> Tensor:
    """Uniforms [E, iterations, population, horizon]. An episode's do not depend on the others."""
    shape = len(episodes), settings.iterations, settings.population, settings.horizon
    draws = np.empty(shape, np.float32)
    for row, episode in zip(draws, episodes.tolist(), strict=True):
        np.random.default_rng(stream(key, episode, time)).random(out=row, dtype=np.float32)
    return torch.from_numpy(draws)


def cem(score: Scorer, draws: Tensor, n_actions: int, n_elites: int) -> Tensor:
    """Each episode's next action: the first of the best plan that any iteration tried.

    The first iteration draws actions uniformly. Each later one draws step t's action from its
    frequency among the last elites; sorting their actions gives that distribution's quantiles.
    """
    leaders, leading_returns = [], []
    elites = None
    for uniforms in draws.unbind(1):
        if elites is None:
            plans = (uniforms * n_actions).long()
        else:
            plans = elites.sort(dim=1).values.gather(1, (uniforms * n_elites).long())
        # A stable sort, so that equal returns rank the same on every device.
        returns, order = score(plans).float().sort(dim=1, descending=True, stable=True)
        elites = plans.gather(1, order[:, :n_elites, None].expand(-1, -1, plans.shape[2]))
        leaders.append(elites[:, 0, 0])
        leading_returns.append(returns[:, 0])
    best = torch.stack(leading_returns).argmax(0, keepdim=True)
    return torch.stack(leaders).gather(0, best).squeeze(0)


def searcher(settings: PlannerSettings, key: int) -> Search:
    """The same search for a reference policy, which scores plans as arrays."""

    def search(
        score: Callable[[np.ndarray], np.ndarray], n_actions: int, episodes: np.ndarray, time: int
    ) -> np.ndarray:
        def returns(plans: Tensor) -> Tensor:
            return torch.from_numpy(score(plans.numpy()))

        return cem(
            returns, plan_draws(settings, key, episodes, time), n_actions, settings.elites
        ).numpy()

    return search
