"""The cross-entropy method over sequences of actions, for many episodes at once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from qpwm.streams import stream
from qpwm.study.config.settings import PlannerSettings
from qpwm.tasks.task import Search

_LEAST_SPREAD = 0.05

Scorer = Callable[[Tensor], Tensor]  # plans [E, population, horizon] -> returns [E, population]


def plan_draws(
    settings: PlannerSettings, key: int, episodes: np.ndarray, time: int, size: int = 0
) -> Tensor:
    """Uniforms [E, iterations, population, horizon], and an axis more if actions have a `size`.

    An episode's do not depend on the others.
    """
    shape = (
        len(episodes),
        settings.iterations,
        settings.population,
        settings.horizon,
        *[size] * bool(size),
    )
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


def gaussian_cem(score: Scorer, draws: Tensor, n_elites: int) -> Tensor:
    """The same for vectors in [-1, 1]: each iteration draws from the last elites' Gaussian."""
    leaders, leading_returns = [], []
    elites = None
    for uniforms in draws.unbind(1):
        plans = 2 * uniforms - 1
        if elites is not None:
            spread, mean = torch.std_mean(elites, dim=1, correction=0, keepdim=True)
            normals = 2**0.5 * plans.clamp(min=-1 + 1e-6).erfinv()
            plans = (mean + spread.clamp(min=_LEAST_SPREAD) * normals).clamp(-1, 1)
        returns, order = score(plans).float().sort(dim=1, descending=True, stable=True)
        elites = plans.take_along_dim(order[:, :n_elites, None, None], dim=1)
        leaders.append(elites[:, 0, 0])
        leading_returns.append(returns[:, 0])
    best = torch.stack(leading_returns).argmax(0)
    return torch.stack(leaders).take_along_dim(best[None, :, None], dim=0).squeeze(0)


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
