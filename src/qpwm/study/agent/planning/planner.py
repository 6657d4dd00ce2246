"""CEM on a learned model."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.devices import Graphed, on_threads
from qpwm.study.agent.planning.cem import cem, gaussian_cem
from qpwm.study.agent.planning.scoring import FirstActions, PrefixTree, score_densely
from qpwm.study.config.settings import PlannerSettings

_PLANS_AT_ONCE = 2048  # on a CPU: enough to fill its matrix products, few enough for its cache
_GRAPH_EPISODES = 25  # on a GPU: the fixed size of a planning call


class Planner:
    def __init__(self, model: InferenceModel, settings: PlannerSettings, discount: float) -> None:
        self.model, self.settings, self._discount = model, settings, discount
        self._graphed = Graphed(self.plan_densely, model.device, "planner")

    def __call__(self, latents: Tensor, draws: Tensor) -> Tensor:
        """The actions [E] for latents [E, Z] and their `plan_draws`."""
        each: Callable[..., Iterable[Tensor]] = on_threads if self.model.compiled else map
        if self.model.device.type == "cpu":
            plan = self.plan_densely if self.model.action_bounds.size else self._plan_on_tree
            size = max(1, _PLANS_AT_ONCE // self.settings.population)
        else:
            plan, size = self._plan_on_graph, _GRAPH_EPISODES
        return torch.cat(list(each(plan, latents.split(size), draws.split(size))))

    def plan_densely(self, latents: Tensor, draws: Tensor) -> Tensor:
        score = partial(score_densely, self.model, latents, self._discount)
        if self.model.action_bounds.size:
            return gaussian_cem(score, draws, self.settings.elites)
        return cem(score, draws, self.model.n_actions, self.settings.elites)

    def _plan_on_tree(self, latents: Tensor, draws: Tensor) -> Tensor:
        tree = PrefixTree(self.model, latents, self._discount, capacity=draws[0].numel())
        score = FirstActions(tree, *draws.shape[:2])
        return cem(score, draws, self.model.n_actions, self.settings.elites)

    def _plan_on_graph(self, latents: Tensor, draws: Tensor) -> Tensor:
        filled = torch.arange(_GRAPH_EPISODES) % len(latents)
        return self._graphed(latents[filled], draws[filled])[: len(latents)].clone()
