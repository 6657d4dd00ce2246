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
    """Draw the uniform numbers from which CEM makes its plans at one time step.

    They are [E, iterations, population, horizon], with one more axis if actions are vectors of a
    `size`. An episode's draws do not depend on the other episodes.
    """
    shape = [len(episodes), settings.iterations, settings.population, settings.horizon]
    if size:
        shape.append(size)
    draws = np.empty(shape, np.float32)
    for row, episode in zip(draws, episodes.tolist(), strict=True):
        np.random.default_rng(stream(key, episode, time)).random(out=row, dtype=np.float32)
    return torch.from_numpy(draws)


def cem(score: Scorer, draws: Tensor, n_actions: int, n_elites: int) -> Tensor:
    """Choose each episode's next discrete action: the first of the best plan that CEM tried.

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
    """Choose each episode's next action by CEM, where actions are vectors in [-1, 1].

    Each iteration after the first draws its plans from a Gaussian fitted to the last elites.
    """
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
    """Make the CEM search that a reference policy plans with, on numpy arrays and not tensors."""

    def search(
        score: Callable[[np.ndarray], np.ndarray], n_actions: int, episodes: np.ndarray, time: int
    ) -> np.ndarray:
        """Choose these episodes' next actions by CEM, with the policy's `score` of plans."""

        def score_tensors(plans: Tensor) -> Tensor:
            """Call `score`, which takes and gives arrays, on a tensor of plans."""
            return torch.from_numpy(score(plans.numpy()))

        draws = plan_draws(settings, key, episodes, time)
        return cem(score_tensors, draws, n_actions, settings.elites).numpy()

    return search
