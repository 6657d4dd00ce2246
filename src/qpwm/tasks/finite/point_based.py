"""Point-based value iteration (Pineau, Gordon and Thrun, 2003), on beliefs that its policy visits.

Each vector is at most the value of some policy, so their maximum is a lower bound at every stage.
"""

import numpy as np
from scipy.sparse import csr_array

from qpwm.tasks.finite.belief_sets import BeliefSet
from qpwm.tasks.finite.pomdp import Branches, as_categoricals

MAX_POINTS, MAX_ENTRIES = 2048, 10_000_000  # entries of the vectors, or of the points' successors
WORK = 3e11  # about so many multiplications; a limit on time would make the result vary
_FIRST_POINTS, _WALKERS, _PATIENCE = 32, 8, 100  # the last in steps of the walkers
_SLOW, _OVERHEAD = 20, 3e6  # the work of a product outside BLAS, and of one action's calls


class PointBased:
    def __init__(self, points: BeliefSet) -> None:
        self.points, self.iterations, self.residual = points, 0, np.inf
        self._pomdp = pomdp = points.pomdp
        self._emissions = [as_categoricals(emission) for emission in pomdp.emissions]
        self._steps = int(min(3 / (1 - pomdp.discount), 1000))  # after which little is left
        self._rng, self._work = np.random.default_rng(0), 0.0
        # The values of repeating one action for ever, approached from below.
        floor = min(0, pomdp.rewards.min()) / (1 - pomdp.discount)
        self._vectors = np.full((pomdp.n_actions, pomdp.n_states), floor)
        for a, vector in enumerate(self._vectors):
            for _ in range(3 * self._steps):
                vector[:] = pomdp.rewards[:, a] + pomdp.discount * (pomdp.transitions[a] @ vector)
        # The action values if the state were seen, which lead walkers to distant rewards.
        self._seeing = pomdp.rewards
        for _ in range(self._steps):
            later = np.column_stack([t @ self._seeing.max(1) for t in pomdp.transitions])
            self._seeing = pomdp.rewards + pomdp.discount * later

    def improve(self) -> None:
        """Double the points and back them up, until they, the work or the room run out."""
        pomdp, wanted = self._pomdp, _FIRST_POINTS
        tolerance = 1e-7 * np.abs(pomdp.rewards).max()
        self.points.close(_FIRST_POINTS // 2, MAX_ENTRIES)
        while self._work < WORK:
            before = len(self.points)
            self._explore(wanted)
            beliefs = self.points.beliefs[: min(wanted, len(self.points))]
            ahead = [_densest(pomdp.branches(beliefs, a)) for a in range(pomdp.n_actions)]
            entries = sum(one.beliefs.size for one in ahead)
            entries += wanted * max(pomdp.n_states, pomdp.n_observations)
            stalled = len(self.points) < min(wanted, 1.1 * before)
            last = wanted == MAX_POINTS or stalled or 2 * entries > MAX_ENTRIES
            for _ in range(self._steps * (10 if last else 1)):
                self._back_up(beliefs, ahead)
                if self.residual <= tolerance or self._work >= WORK:
                    break
            if last:
                return
            wanted *= 2

    def action_values(self, beliefs: csr_array) -> np.ndarray:
        """A lower bound on Q*, by one step of look-ahead."""
        actions, parts = range(self._pomdp.n_actions), []
        for first in range(0, beliefs.shape[0], 64):
            some = beliefs[first : min(first + 64, beliefs.shape[0])]
            ahead = [_densest(self._pomdp.branches(some, a)) for a in actions]
            parts.append(self._look_ahead(some, ahead)[0])
        return np.concatenate(parts)

    def _look_ahead(
        self, beliefs: csr_array, ahead: list[Branches]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The action values, and for each action the best vector of each of its branches."""
        values, best, columns = beliefs @ self._pomdp.rewards, [], self._vectors.T.copy()
        for a, one in enumerate(ahead):
            scores = one.beliefs @ columns
            best.append(scores.argmax(1))
            later = one.chances * scores[np.arange(len(scores)), best[-1]]
            values[:, a] += self._pomdp.discount * np.bincount(one.parents, later, len(values))
            products = one.beliefs.size * (1 if isinstance(one.beliefs, np.ndarray) else _SLOW / 4)
            self._work += _OVERHEAD + len(self._vectors) * (products + _SLOW * len(scores))
        return values, best

    def _back_up(self, beliefs: csr_array, ahead: list[Branches]) -> None:
        pomdp, (values, best) = self._pomdp, self._look_ahead(beliefs, ahead)
        before = beliefs @ self._vectors.T
        gains, actions = values.max(1) - before.max(1), values.argmax(1)
        vectors = [self._vectors[np.unique(before[gains <= 0].argmax(1))]]
        states = np.arange(pomdp.n_states)
        for a, (one, emission) in enumerate(zip(ahead, self._emissions, strict=True)):
            # After an observation that a point rules out, any vector will do.
            plans = np.zeros((len(values), pomdp.n_observations), int)
            plans[one.parents, one.observations] = best[a]
            own = plans[(actions == a) & (gains > 0)]
            plans = own[list({plan.tobytes(): i for i, plan in enumerate(own)}.values())]
            later = np.zeros((len(plans), pomdp.n_states))
            for seen, chance in zip(emission.values.T, emission.probabilities.T, strict=True):
                later += chance * self._vectors[plans[:, seen], states]
            vectors.append(
                pomdp.rewards[:, a] + pomdp.discount * (pomdp.transitions[a] @ later.T).T
            )
            self._work += (
                _SLOW * len(plans) * (4 * emission.values.size + pomdp.transitions[a].nnz / 4)
            )
        self._vectors = np.concatenate(vectors)
        self.iterations, self.residual = self.iterations + 1, max(0.0, float(gains.max()))

    def _explore(self, wanted: int) -> None:
        """Walk until there are so many points: by the bound, by `_seeing` and at random."""
        points, rng, pomdp = self.points, self._rng, self._pomdp
        nodes = rng.choice(points.roots, _WALKERS)
        for _ in range(_PATIENCE + wanted // 4):
            if len(points) >= wanted or self._work >= WORK:
                return
            beliefs = points.beliefs[nodes]
            ahead = [pomdp.branches(beliefs, a) for a in range(pomdp.n_actions)]
            actions = self._look_ahead(beliefs, ahead)[0].argmax(1)
            actions[::2] = (beliefs @ self._seeing).argmax(1)[::2]
            wander = rng.random(_WALKERS) < np.linspace(0, 1, _WALKERS) ** 2
            actions[wander] = rng.integers(pomdp.n_actions, size=wander.sum())
            # A walk that ends, or is cut, begins again at the start or at any point.
            fresh = rng.choice(points.roots, _WALKERS), rng.integers(len(points), size=_WALKERS)
            following, cut = np.where(wander, *fresh[::-1]), rng.random(_WALKERS) < 1 / self._steps
            for action, one in enumerate(ahead):
                draws = rng.random(_WALKERS)[one.parents]
                above = one.chances.cumsum()
                above -= (above - one.chances)[np.searchsorted(one.parents, one.parents)]
                drawn = (above - one.chances <= draws) & (draws < above)
                if len(at := np.flatnonzero(drawn & ((actions == action) & ~cut)[one.parents])):
                    step = nodes[one.parents[at]], *(part[at] for part in one[1:])
                    following[one.parents[at]] = points.add(Branches(*step), action)
            nodes = following


def _densest(found: Branches) -> Branches:
    """With its beliefs as a plain array, if that multiplies faster."""
    dense = found.beliefs.nnz * _SLOW / 4 > np.prod(found.beliefs.shape)
    return found._replace(beliefs=found.beliefs.toarray()) if dense else found
