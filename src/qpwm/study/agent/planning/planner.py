"""Planning with a learned model, by the cross-entropy method (CEM)."""

from functools import partial

import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.planning.cem import cem, gaussian_cem
from qpwm.study.agent.planning.scoring import score_densely
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.fast.cpu import on_threads
from qpwm.study.fast.graphs import Graphed
from qpwm.study.fast.planning import PrefixTree, PruningScorer

_PLANS_AT_ONCE = 2048  # on a CPU: enough to fill its matrix products, few enough for its cache
_GRAPH_EPISODES = 25  # on a GPU: the fixed size of a planning call


class Planner:
    """Chooses actions by running CEM on the returns that a model imagines."""

    def __init__(self, model: InferenceModel, settings: PlannerSettings, discount: float) -> None:
        self.model, self.settings, self._discount = model, settings, discount
        self._graphed = Graphed(self.plan_densely, model.device, "planner")

    def __call__(self, latents: Tensor, draws: Tensor) -> Tensor:
        """Choose the actions [E] for latents [E, Z] and their `plan_draws`.

        They are those of `plan_densely`, found in the way that is fastest on the model's device.
        """
        if self.model.device.type == "cpu":
            plan = self.plan_densely if self.model.action_bounds.size else self._plan_on_tree
            size = max(1, _PLANS_AT_ONCE // self.settings.population)
        else:
            plan, size = self._plan_on_graph, _GRAPH_EPISODES
        groups = latents.split(size), draws.split(size)
        actions = on_threads(plan, *groups) if self.model.compiled else list(map(plan, *groups))
        return torch.cat(actions)

    def plan_densely(self, latents: Tensor, draws: Tensor) -> Tensor:
        """Choose each episode's action by plain CEM, which steps every plan to its end."""
        score = partial(score_densely, self.model, latents, self._discount)
        if self.model.action_bounds.size:
            return gaussian_cem(score, draws, self.settings.elites)
        return cem(score, draws, self.model.n_actions, self.settings.elites)

    def _plan_on_tree(self, latents: Tensor, draws: Tensor) -> Tensor:
        """Choose discrete actions on a CPU, stepping each distinct prefix of a plan only once."""
        tree = PrefixTree(self.model, latents, self._discount, capacity=draws[0].numel())
        score = PruningScorer(tree, *draws.shape[:2])
        return cem(score, draws, self.model.n_actions, self.settings.elites)

    def _plan_on_graph(self, latents: Tensor, draws: Tensor) -> Tensor:
        """Choose actions on a GPU, repeating episodes to fill the CUDA graph's fixed batch."""
        filled = torch.arange(_GRAPH_EPISODES) % len(latents)
        return self._graphed(latents[filled], draws[filled])[: len(latents)].clone()
