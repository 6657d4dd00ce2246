"""A plan's imagined return: its discounted rewards, then the value of where it ends.

Nothing is learned about what follows an episode's end. So each term is weighted by the chance that
it is still running, and a plan stops counting once that chance is below `ENDED`. Two scorers
compute this: one suits a GPU and one a CPU.
"""

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel

ENDED = 0.05


def score_densely(model: InferenceModel, roots: Tensor, discount: float, plans: Tensor) -> Tensor:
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

    def __init__(
        self, model: InferenceModel, roots: Tensor, discount: float, capacity: int
    ) -> None:
        """`capacity` bounds the steps of all plans of one episode that will be scored."""
        self._model, self._discount, self._size = model, discount, len(roots)
        capacity = len(roots) * (1 + capacity)
        self._states = roots.new_empty(capacity, roots.shape[1]).numpy()
        self._states[: len(roots)] = roots.numpy()
        self._children = np.zeros((capacity, model.n_actions), np.int32)
        self._edges = np.empty((2, capacity), np.int64)  # the parent, and the action
        self._totals = np.empty((2, capacity))  # the return, and the chance of still running
        self._totals[:, : len(roots)] = [0], [1]

    def returns(self, plans: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Those of the `wanted` plans [E, population], and -inf for the others."""
        from qpwm.study.fast.kernels.tree import accumulate, descend

        nodes, totals, edges = wanted.nonzero()[0].copy(), self._totals, self._edges
        for depth, actions in enumerate(plans[wanted].T):
            known = self._size
            self._size = descend(nodes, actions, totals, self._children, edges, known)
            if (new := slice(known, self._size)).stop > known:
                parents, states = edges[0, new], self._states[new]
                self._model.branch(self._states, parents, edges[1, new], states, totals[:, new])
                accumulate(totals, parents, known, self._discount**depth, ENDED)
        if self._size > known:  # new leaves
            values = self._model.value(torch.from_numpy(states)).numpy()
            totals[0, new] += self._discount ** plans.shape[2] * totals[1, new] * values
        returns = np.full(wanted.shape, -np.inf)
        returns[wanted] = totals[0, nodes]
        return returns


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
