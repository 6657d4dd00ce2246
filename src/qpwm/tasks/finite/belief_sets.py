"""Distinct beliefs of a POMDP, each with a history that leads to it."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from qpwm.tasks.episodes import NO_ACTION
from qpwm.tasks.finite.pomdp import Branches, Pomdp

DECIMALS = 10  # beliefs that agree to this many are one
_ROOT = -1
_MAX_ROUNDS = 2000  # an endless chain of beliefs adds only one or two in each
_ENTRIES_AT_ONCE = 2_000_000
_CHANCE_BITS = 35  # enough for a chance in units of 10**-DECIMALS


class BeliefSet:
    """A growing set of distinct beliefs, each numbered as a node.

    It starts from `roots`, and keeps the nodes of those under the same name. `entries` counts the
    nonzero chances of all its beliefs.
    """

    def __init__(self, pomdp: Pomdp, roots: Branches) -> None:
        self.pomdp, self.entries = pomdp, 0
        self._nodes: dict[bytes, int] = {}
        self._parts: list[csr_array] = []
        self._came_from: list[tuple[int, int, int]] = []  # node, action and observation
        self._edges: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # chances, from, to
        self._expanded = 0  # nodes whose successors have all been added
        self.roots = self.add(roots._replace(parents=np.full_like(roots.parents, _ROOT)), NO_ACTION)

    def __len__(self) -> int:
        return len(self._came_from)

    @property
    def beliefs(self) -> csr_array:
        """Every node's belief, as [nodes, S]."""
        if len(self._parts) > 1:
            self._parts = [vstack(self._parts, "csr")]
        return self._parts[0]

    def add(self, branches: Branches, action: int) -> np.ndarray:
        """Add the beliefs that are new among these branches, and return each branch's node.

        The branches follow `action`, and their `parents` must be nodes of this set.
        """
        nodes, new = [], []
        for i, key in enumerate(_keys(branches.beliefs)):
            if key not in self._nodes:
                self._nodes[key] = len(self)
                self._came_from.append((branches.parents[i], action, branches.observations[i]))
                new.append(i)
            nodes.append(self._nodes[key])
        if new:
            self._parts.append(branches.beliefs[new])
            self.entries += self._parts[-1].nnz
        return np.array(nodes, int)

    def add_reachable(self, max_beliefs: int, max_entries: int) -> bool:
        """Add every belief that can be reached, breadth first, and say whether that was completed.

        It stops early and returns False once the set passes either limit.
        """
        pomdp = self.pomdp
        emission_entries = max(1, *(emission.nnz for emission in pomdp.emissions))
        batch_size = min(max(1, _ENTRIES_AT_ONCE // emission_entries), max_beliefs // 8 + 1)
        for _ in range(_MAX_ROUNDS):
            first = self._expanded
            if first == len(self):
                return True
            batch = self.beliefs[first : min(len(self), first + batch_size)]
            for action in range(pomdp.n_actions):
                if len(self) > max_beliefs or self.entries > max_entries:
                    return False
                branches = pomdp.branches(batch, action)
                parents = first + branches.parents
                nodes = self.add(branches._replace(parents=parents), action)
                self._edges.append((branches.chances, parents * pomdp.n_actions + action, nodes))
            self._expanded += batch.shape[0]
        return False

    def transition_matrix(self) -> csr_array:
        """Give P(next node | node, action) as [nodes * A, nodes], after `add_reachable`."""
        chances, rows, columns = map(np.concatenate, zip(*self._edges, strict=True))
        return csr_array((chances, (rows, columns)), (len(self) * self.pomdp.n_actions, len(self)))

    def nearest(self, beliefs: csr_array) -> np.ndarray:
        """Find each belief's node, or the closest one if rounding has left it just beside it."""
        nodes = np.array([self._nodes.get(key, -1) for key in _keys(beliefs)])
        for i in np.flatnonzero(nodes < 0):
            overlap = self.beliefs @ beliefs[[i]].toarray()[0]
            nodes[i] = (self.beliefs.power(2).sum(axis=1) - 2 * overlap).argmin()
        return nodes

    def history(self, node: int) -> list[str]:
        """Name the steps of a history that leads to a node: observations, with actions between."""
        names = []
        while node != _ROOT:
            node, action, observation = self._came_from[node]
            names.append(self.pomdp.observations[observation])
            if action != NO_ACTION:
                names.append(self.pomdp.actions[action])
        return names[::-1]


def _keys(beliefs: csr_array) -> list[bytes]:
    """Make a dictionary key of each belief, equal for those that agree to DECIMALS places."""
    rounded = np.rint(beliefs.data * 10**DECIMALS).astype(np.int64)
    kept = rounded > 0
    entries = (beliefs.indices[kept].astype(np.int64) << _CHANCE_BITS) + rounded[kept]
    offsets = entries.itemsize * np.concatenate([[0], kept.cumsum()])[beliefs.indptr]
    packed = entries.tobytes()
    return [packed[start:stop] for start, stop in pairwise(offsets.tolist())]
