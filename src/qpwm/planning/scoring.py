"""A plan's imagined return: its discounted rewards, then the value of where it ends.

Each term is weighted by the chance that the episode is still running, and a plan stops counting
once that chance is below `ENDED`. Two scorers compute this: one suits a GPU and one a CPU.
"""

import numpy as np
import torch
from torch import Tensor

from qpwm.models.backbone import Frozen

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
        self._size = len(roots)
        capacity = len(roots) * (1 + capacity)
        self._latents = roots.new_empty(capacity, roots.shape[1])
        self._latents[: len(roots)] = roots
        self._children = np.zeros((capacity, model.n_actions), np.int32)  # 0: not yet stepped
        self._parents, self._actions = np.empty((2, capacity), np.int64)
        self._returns, self._running = np.empty((2, capacity))
        self._returns[: len(roots)], self._running[: len(roots)] = 0, 1
        self._live = np.ones(capacity, bool)

    def __call__(self, plans: Tensor) -> Tensor:
        every = np.ones(plans.shape[:2], bool)
        return torch.from_numpy(self.returns(plans.numpy(), every))

    def returns(self, plans: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Those of the `wanted` plans [E, population], and -inf for the others."""
        from qpwm.kernels.tree import descend

        nodes, returns = wanted.nonzero()[0], np.full(wanted.shape, -np.inf)
        for depth, actions in enumerate(plans[wanted].T):
            known, edges = self._size, (self._parents, self._actions)
            self._size = descend(nodes, actions, self._live, self._children, known, *edges)
            if self._size > known:
                self._grow(slice(known, self._size), depth, leaves=depth == plans.shape[2] - 1)
        returns[wanted] = self._returns[nodes]
        return returns

    def _grow(self, new: slice, depth: int, leaves: bool) -> None:
        parents, latents = self._parents[new], self._latents[new]
        outcome = self._model.branch(self._latents, parents, self._actions[new], latents)
        reward, continues = (part.numpy() for part in outcome)
        running = self._running[parents]
        self._returns[new] = self._returns[parents] + self._discount**depth * running * reward
        self._running[new] = running = running * continues
        self._live[new] = live = running >= ENDED
        if leaves:
            value = self._model.value(latents).numpy() * live
            self._returns[new] += self._discount ** (depth + 1) * running * value


class FirstActions:
    """A scorer for `cem` that leaves out the plans that cannot change its answer.

    That answer is the first action of the best plan so far. If no new plan starts otherwise, no
    later one will. In the last iteration, plans that start so matter only if another is ahead.
    """

    def __init__(self, tree: PrefixTree, n_episodes: int, iterations: int) -> None:
        self._tree, self._left = tree, iterations
        self._action, self._best = np.full(n_episodes, -1), np.full(n_episodes, -np.inf, np.float32)

    def __call__(self, plans: Tensor) -> Tensor:
        self._left -= 1
        arrays, episodes = plans.numpy(), np.arange(len(plans))
        rivals = arrays[..., 0] != self._action[:, None]
        if self._left:
            undecided = rivals.any(1)
        else:
            undecided = np.float32(self._tree.returns(arrays, rivals)).max(1) > self._best
        wanted = np.broadcast_to(undecided[:, None], rivals.shape)
        returns = self._tree.returns(arrays, wanted).astype(np.float32)
        leaders = episodes, returns.argmax(1)
        ahead = returns[leaders] > self._best
        self._action[ahead], self._best[ahead] = arrays[leaders][ahead, 0], returns[leaders][ahead]
        return torch.from_numpy(returns)
