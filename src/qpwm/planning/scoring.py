"""A plan's imagined return: its discounted rewards, then the value of where it ends.

Each term is weighted by the chance that the episode is still running, and a plan stops counting
once that chance is below `ENDED`. Two scorers compute this: one suits a GPU and one a CPU.
"""

import numpy as np
import torch
from torch import Tensor

from qpwm.models.backbone import ROW_BLOCK, Frozen

ENDED = 0.05


def score_densely(model: Frozen, roots: Tensor, discount: float, plans: Tensor) -> Tensor:
    """Steps every plan to its end. The shapes never depend on the data."""
    latents = roots[:, None].expand(-1, plans.shape[1], -1).flatten(0, 1)
    returns, running = latents.new_zeros(len(latents)), latents.new_ones(len(latents))
    for depth, actions in enumerate(plans.flatten(0, 1).unbind(1)):
        latents = model.imagine(latents, actions)
        reward, continues = model.outcome(latents)
        returns = returns + discount**depth * running * reward
        running = running * continues
        running = running * (running >= ENDED)
    returns = returns + discount ** plans.shape[2] * running * model.value(latents)
    return returns.view(plans.shape[:2])


class PrefixTree:
    """Steps each distinct action prefix once over all CEM iterations, and no ended plan at all."""

    def __init__(self, model: Frozen, roots: Tensor, discount: float, capacity: int) -> None:
        """`capacity` bounds the steps of all plans of one episode that will be scored."""
        self._model, self._discount = model, discount
        self._n_roots = self._size = len(roots)
        capacity = len(roots) * (1 + capacity) + ROW_BLOCK
        self._latents = roots.new_empty(capacity, roots.shape[1])
        self._latents[: len(roots)] = roots
        self._children = np.zeros(capacity * model.n_actions, np.int32)  # 0: not yet stepped
        self._returns, self._running = np.empty((2, capacity))
        self._returns[: len(roots)], self._running[: len(roots)] = 0, 1

    def __call__(self, plans: Tensor) -> Tensor:
        nodes = np.repeat(np.arange(self._n_roots), plans.shape[1])
        live = np.arange(len(nodes))
        for depth, actions in enumerate(plans.flatten(0, 1).numpy().T):
            edges = nodes[live] * self._model.n_actions + actions[live]
            unexplored = np.sort(edges[self._children[edges] == 0])
            if len(unexplored):
                distinct = unexplored[np.append(True, unexplored[1:] != unexplored[:-1])]
                self._grow(distinct, depth, leaves=depth == plans.shape[2] - 1)
            nodes[live] = reached = self._children[edges]
            live = live[self._running[reached] >= ENDED]
        return torch.from_numpy(self._returns[nodes]).view(plans.shape[:2])

    def _grow(self, edges: np.ndarray, depth: int, leaves: bool) -> None:
        # Rows are rounded up with repeats, whose results the next call overwrites.
        new = slice(self._size, self._size + len(edges) + -len(edges) % ROW_BLOCK)
        parents, actions = np.divmod(np.resize(edges, new.stop - new.start), self._model.n_actions)
        self._children[edges] = self._size + np.arange(len(edges))
        self._size += len(edges)

        before = self._latents.index_select(0, torch.from_numpy(parents))
        self._latents[new] = latents = self._model.imagine(before, torch.from_numpy(actions))
        reward, continues = (part.numpy() for part in self._model.outcome(latents))
        running = self._running[parents]
        self._returns[new] = self._returns[parents] + self._discount**depth * running * reward
        self._running[new] = running = running * continues
        if leaves:
            value = self._model.value(latents).numpy() * (running >= ENDED)
            self._returns[new] += self._discount ** (depth + 1) * running * value
