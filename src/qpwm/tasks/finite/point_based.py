"""Point-based value iteration (Pineau, Gordon and Thrun, 2003), on beliefs that its policy visits.

Each alpha vector is at most the value of some policy, so their maximum is a lower bound at every
stage.
"""

import numpy as np
from scipy.sparse import csr_array

from qpwm.tasks.finite.belief_sets import BeliefSet
from qpwm.tasks.finite.pomdp import Branches, as_categoricals

MAX_POINTS, MAX_ENTRIES = 2048, 10_000_000  # entries of the vectors, or of the points' successors
WORK = 3e11  # about so many multiplications; a limit on time would make the result vary
_FIRST_POINTS, _WALKERS, _PATIENCE = 32, 8, 100  # the last in steps of the walkers
_SLOW, _OVERHEAD = 20, 3e6  # the work of a product outside BLAS, and of one action's calls
_BELIEFS_AT_ONCE = 64


class PointBased:
    """A lower bound on a POMDP's optimal values, as alpha vectors backed up at a set of beliefs.

    `points` starts with the first beliefs, and `improve` adds to it.
    """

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
        self._mdp_values = pomdp.rewards
        for _ in range(self._steps):
            best = self._mdp_values.max(1)
            later = np.column_stack([transition @ best for transition in pomdp.transitions])
            self._mdp_values = pomdp.rewards + pomdp.discount * later

    def improve(self) -> None:
        """Raise the bound in rounds, each of which doubles the points and backs them up.

        It stops when no new points are found, or the budget of work or of memory is spent.
        """
        pomdp, wanted = self._pomdp, _FIRST_POINTS
        tolerance = 1e-7 * np.abs(pomdp.rewards).max()
        self.points.add_reachable(_FIRST_POINTS // 2, MAX_ENTRIES)
        while self._work < WORK:
            before = len(self.points)
            self._explore(wanted)
            beliefs = self.points.beliefs[: min(wanted, len(self.points))]
            ahead = self._branches_by_action(beliefs)
            entries = sum(branches.beliefs.size for branches in ahead)
            entries += wanted * max(pomdp.n_states, pomdp.n_observations)
            stalled = len(self.points) < min(wanted, 1.1 * before)
            last_round = wanted == MAX_POINTS or stalled or 2 * entries > MAX_ENTRIES
            for _ in range(self._steps * (10 if last_round else 1)):
                self._back_up(beliefs, ahead)
                if self.residual <= tolerance or self._work >= WORK:
                    break
            if last_round:
                return
            wanted *= 2

    def action_values(self, beliefs: csr_array) -> np.ndarray:
        """Give a lower bound on Q* [beliefs, A], by one step of look-ahead."""
        parts = []
        for first in range(0, beliefs.shape[0], _BELIEFS_AT_ONCE):
            batch = beliefs[first : min(first + _BELIEFS_AT_ONCE, beliefs.shape[0])]
            parts.append(self._look_ahead(batch, self._branches_by_action(batch))[0])
        return np.concatenate(parts)

    def _branches_by_action(self, beliefs: csr_array) -> list[Branches]:
        """Give the posteriors that can follow these beliefs, for each action."""
        actions = range(self._pomdp.n_actions)
        return [_dense_if_faster(self._pomdp.branches(beliefs, action)) for action in actions]

    def _look_ahead(
        self, beliefs: csr_array, ahead: list[Branches]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Value each action by its reward and the bound at the posteriors `ahead` of it.

        It returns the action values, and for each action the best vector of each of its branches.
        """
        values, best, columns = beliefs @ self._pomdp.rewards, [], self._vectors.T.copy()
        for a, branches in enumerate(ahead):
            scores = branches.beliefs @ columns
            best.append(scores.argmax(1))
            later = branches.chances * scores[np.arange(len(scores)), best[-1]]
            values[:, a] += self._pomdp.discount * np.bincount(branches.parents, later, len(values))
            is_dense = isinstance(branches.beliefs, np.ndarray)
            products = branches.beliefs.size * (1 if is_dense else _SLOW / 4)
            self._work += _OVERHEAD + len(self._vectors) * (products + _SLOW * len(scores))
        return values, best

    def _back_up(self, beliefs: csr_array, ahead: list[Branches]) -> None:
        """Replace the alpha vectors by one Bellman backup at each of these beliefs.

        A belief whose value would not rise keeps its old vector.
        """
        pomdp = self._pomdp
        values, best = self._look_ahead(beliefs, ahead)
        before = beliefs @ self._vectors.T
        gains, actions = values.max(1) - before.max(1), values.argmax(1)
        vectors = [self._vectors[np.unique(before[gains <= 0].argmax(1))]]
        states = np.arange(pomdp.n_states)
        for a, (branches, emission) in enumerate(zip(ahead, self._emissions, strict=True)):
            # A plan names the vector to follow after each observation. After one that the point
            # rules out, any vector will do.
            plans = np.zeros((len(values), pomdp.n_observations), int)
            plans[branches.parents, branches.observations] = best[a]
            plans = _distinct_rows(plans[(actions == a) & (gains > 0)])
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
        """Add the beliefs that a few simulated walkers meet, until there are `wanted` points.

        Half of the walkers act by the bound, and half by the values of a seen state (QMDP). Each
        acts at random for another share of its steps.
        """
        points, rng, pomdp = self.points, self._rng, self._pomdp
        nodes = rng.choice(points.roots, _WALKERS)
        for _ in range(_PATIENCE + wanted // 4):
            if len(points) >= wanted or self._work >= WORK:
                return
            beliefs = points.beliefs[nodes]
            ahead = [pomdp.branches(beliefs, a) for a in range(pomdp.n_actions)]
            actions = self._look_ahead(beliefs, ahead)[0].argmax(1)
            actions[::2] = (beliefs @ self._mdp_values).argmax(1)[::2]
            wanders = rng.random(_WALKERS) < np.linspace(0, 1, _WALKERS) ** 2
            actions[wanders] = rng.integers(pomdp.n_actions, size=wanders.sum())
            # A walk that ends, or is cut, begins again at the start or at any point.
            any_root = rng.choice(points.roots, _WALKERS)
            any_point = rng.integers(len(points), size=_WALKERS)
            following = np.where(wanders, any_point, any_root)
            cut = rng.random(_WALKERS) < 1 / self._steps
            for action, branches in enumerate(ahead):
                takes_action = (actions == action) & ~cut
                drawn = _drawn_branches(branches, rng.random(_WALKERS))
                rows = np.flatnonzero(drawn & takes_action[branches.parents])
                if len(rows):
                    taken = Branches(*(part[rows] for part in branches))
                    walkers = taken.parents
                    following[walkers] = points.add(taken._replace(parents=nodes[walkers]), action)
            nodes = following


def _drawn_branches(branches: Branches, uniforms: np.ndarray) -> np.ndarray:
    """Flag the one branch of each parent that its uniform number draws.

    None is flagged if the number falls on the chance that the episode ends.
    """
    draws = uniforms[branches.parents]
    first_sibling = np.searchsorted(branches.parents, branches.parents)
    cumulative = branches.chances.cumsum()
    cumulative -= (cumulative - branches.chances)[first_sibling]
    return (cumulative - branches.chances <= draws) & (draws < cumulative)


def _distinct_rows(rows: np.ndarray) -> np.ndarray:
    """Drop the repeats among these rows, and keep the order in which they first appear."""
    return rows[list({row.tobytes(): i for i, row in enumerate(rows)}.values())]


def _dense_if_faster(branches: Branches) -> Branches:
    """Convert the branches' beliefs to a dense array, if that would multiply faster."""
    dense = branches.beliefs.nnz * _SLOW / 4 > np.prod(branches.beliefs.shape)
    return branches._replace(beliefs=branches.beliefs.toarray()) if dense else branches
