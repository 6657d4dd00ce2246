"""Distinct beliefs of a POMDP, each with a history that leads to it."""

import numpy as np
from scipy.sparse import csr_array, vstack

from qpwm.tasks.episodes import NO_ACTION
from qpwm.tasks.finite.pomdp import Branches, Pomdp

DECIMALS = 10  # beliefs that agree to this many are one
_ROOT = -1
_MAX_ROUNDS = 2000  # an endless chain of beliefs adds only one or two in each
_ENTRIES_AT_ONCE = 2_000_000


class BeliefSet:
    def __init__(self, pomdp: Pomdp, roots: Branches) -> None:
        self.pomdp, self.entries = pomdp, 0
        self._nodes: dict[bytes, int] = {}
        self._parts: list[csr_array] = []
        self._came_from: list[tuple[int, int, int]] = []  # node, action and observation
        self._onward: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._expanded = 0
        self.roots = self.add(roots._replace(parents=np.full_like(roots.parents, _ROOT)), NO_ACTION)

    def __len__(self) -> int:
        return len(self._came_from)

    @property
    def beliefs(self) -> csr_array:
        if len(self._parts) > 1:
            self._parts = [vstack(self._parts, "csr")]
        return self._parts[0]

    def add(self, found: Branches, action: int) -> np.ndarray:
        """Each branch's node. Its parent is given as a node too."""
        nodes, new = [], []
        for i, key in enumerate(_keys(found.beliefs)):
            nodes.append(self._nodes.setdefault(key, len(self)))
            if nodes[-1] == len(self):
                self._came_from.append((found.parents[i], action, found.observations[i]))
                new.append(i)
        if new:
            self._parts.append(found.beliefs[new])
            self.entries += self._parts[-1].nnz
        return np.array(nodes, int)

    def close(self, max_beliefs: int, max_entries: int) -> bool:
        """Add all that can be reached, nearest first. False if that passes a limit."""
        pomdp = self.pomdp
        at_once = max(1, _ENTRIES_AT_ONCE // max(1, *(e.nnz for e in pomdp.emissions)))
        for _ in range(_MAX_ROUNDS):
            if (first := self._expanded) == len(self):
                return True
            batch = self.beliefs[first : min(len(self), first + min(at_once, max_beliefs // 8 + 1))]
            for action in range(pomdp.n_actions):
                if len(self) > max_beliefs or self.entries > max_entries:
                    return False
                found = pomdp.branches(batch, action)
                nodes = self.add(found := found._replace(parents=first + found.parents), action)
                self._onward.append(
                    (found.chances, found.parents * pomdp.n_actions + action, nodes)
                )
            self._expanded += batch.shape[0]
        return False

    def onward(self) -> csr_array:
        """P(next | node, action) as [nodes * A, nodes], once the set is closed."""
        chances, rows, columns = map(np.concatenate, zip(*self._onward, strict=True))
        return csr_array((chances, (rows, columns)), (len(self) * self.pomdp.n_actions, len(self)))

    def nearest(self, beliefs: csr_array) -> np.ndarray:
        """The node of each belief. Rounding can leave one just beside its node."""
        nodes = np.array([self._nodes.get(key, -1) for key in _keys(beliefs)])
        for i in np.flatnonzero(nodes < 0):
            overlap = self.beliefs @ beliefs[[i]].toarray()[0]
            nodes[i] = (self.beliefs.power(2).sum(axis=1) - 2 * overlap).argmin()
        return nodes

    def history(self, node: int) -> list[str]:
        """The first observation, then each action and the observation after it, by name."""
        names = []
        while node != _ROOT:
            node, action, observation = self._came_from[node]
            names += [self.pomdp.observations[observation]]
            names += [self.pomdp.actions[action]] * (action != NO_ACTION)
        return names[::-1]


def _keys(beliefs: csr_array) -> list[bytes]:
    rounded = np.rint(beliefs.data * 10**DECIMALS).astype(np.int64)
    kept = rounded > 0
    entries = (beliefs.indices[kept].astype(np.int64) << 35) + rounded[kept]
    offsets = 8 * np.concatenate([[0], kept.cumsum()])[beliefs.indptr]
    whole = entries.tobytes()
    return [whole[a:b] for a, b in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)]
