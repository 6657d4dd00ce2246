"""Score CEM's plans on a CPU without stepping a prefix twice, or a plan that cannot matter."""

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.planning.scoring import ENDED


class PrefixTree:
    """A tree of the action prefixes tried so far, which gives the returns of `score_densely`.

    It steps each distinct prefix once over all of CEM's iterations, and no ended plan at all.
    """

    def __init__(
        self, model: InferenceModel, roots: Tensor, discount: float, capacity: int
    ) -> None:
        """Start a tree at each episode's latent. `capacity` bounds the steps that each may take."""
        self._model, self._discount, self._size = model, discount, len(roots)
        n_nodes = len(roots) * (1 + capacity)
        self._states = roots.new_empty(n_nodes, roots.shape[1]).numpy()
        self._states[: len(roots)] = roots.numpy()
        self._children = np.zeros((n_nodes, model.n_actions), np.int32)
        self._edges = np.empty((2, n_nodes), np.int64)  # the parent, and the action
        self._totals = np.empty((2, n_nodes))  # the return, and the chance of still running
        self._totals[:, : len(roots)] = [0], [1]

    def returns(self, plans: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Compute the imagined returns [E, population] of the `wanted` plans. Others get -inf."""
        from qpwm.study.fast.kernels.tree import accumulate, descend

        nodes, totals, edges = wanted.nonzero()[0].copy(), self._totals, self._edges
        for depth, actions in enumerate(plans[wanted].T):
            known = self._size
            self._size = descend(nodes, actions, totals, self._children, edges, known)
            new = slice(known, self._size)
            if self._size > known:
                parents, states = edges[0, new], self._states[new]
                self._model.branch(self._states, parents, edges[1, new], states, totals[:, new])
                accumulate(totals, parents, known, self._discount**depth, ENDED)
        if self._size > known:  # the last step made new leaves, whose returns end with a value
            values = self._model.value(torch.from_numpy(states)).numpy()
            totals[0, new] += self._discount ** plans.shape[2] * totals[1, new] * values
        returns = np.full(wanted.shape, -np.inf)
        returns[wanted] = totals[0, nodes]
        return returns


class PruningScorer:
    """A scorer for `cem` that leaves out the plans that cannot change its answer.

    That answer is the first action of the best plan so far. If no new plan starts otherwise, no
    later one will. In the last iteration, plans that start so matter only if another is ahead.
    """

    def __init__(self, tree: PrefixTree, n_episodes: int, iterations: int) -> None:
        self._tree, self._iterations_left = tree, iterations
        self._best_action = np.full(n_episodes, -1)
        self._best_return = np.full(n_episodes, -np.inf, np.float32)

    def __call__(self, plans: Tensor) -> Tensor:
        """Score one iteration's plans, giving -inf to those of episodes that are decided."""
        self._iterations_left -= 1
        actions = plans.numpy()
        rivals = actions[..., 0] != self._best_action[:, None]
        if self._iterations_left:
            undecided = rivals.any(1)
        else:
            undecided = np.float32(self._tree.returns(actions, rivals)).max(1) > self._best_return
        wanted = np.broadcast_to(undecided[:, None], rivals.shape)
        returns = self._tree.returns(actions, wanted).astype(np.float32)
        leaders = np.arange(len(plans)), returns.argmax(1)
        improved = returns[leaders] > self._best_return
        self._best_action[improved] = actions[leaders][improved, 0]
        self._best_return[improved] = returns[leaders][improved]
        return torch.from_numpy(returns)
