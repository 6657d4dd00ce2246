"""Discounted optimal values of any POMDP: exact if its beliefs close, and else a lower bound."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, identity
from scipy.sparse.linalg import spsolve

from qpwm.tasks.finite.belief_sets import DECIMALS, BeliefSet
from qpwm.tasks.finite.point_based import PointBased
from qpwm.tasks.finite.pomdp import Branches, Pomdp
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.values import ROUNDING, ActionValues, at_most

MAX_BELIEFS, MAX_ENTRIES = 50_000, 10_000_000
_BOUND_ERROR = 0.02  # of a point-based bound, as a share of the range of the beliefs' values
_SWEEPS = 100  # of value iteration between two exact evaluations of a policy


class Solution(NamedTuple):
    """A solved POMDP: its optimal action values at any belief, exactly or as a lower bound."""

    exact: bool
    known: BeliefSet  # all that can be reached, or else the points of the bound
    action_values: Callable[[csr_array], np.ndarray]  # [beliefs, S] -> [beliefs, A]
    iterations: int
    residual: float  # the largest change in the last iteration

    def sampled_beliefs(self) -> csr_array:
        """Give the known beliefs, or a fixed random sample of them if they are very many."""
        return self.known.beliefs[at_most(len(self.known), 0)]

    def values_of(self, beliefs: csr_array) -> ActionValues:
        """Give these beliefs' action values, with the record of how the solver converged."""
        return ActionValues(self.action_values(beliefs), self.iterations, self.residual)

    def error(self, values: np.ndarray) -> np.ndarray:
        """Give the gap [beliefs, 1] below which two of these action values may well be equal."""
        best = values.max(1, keepdims=True)
        return ROUNDING * np.abs(best) + (0 if self.exact else _BOUND_ERROR * np.ptp(best))


def solve_tables(tables: CustomTabular) -> Solution:
    """Solve a task's tables as a POMDP whose episodes begin with an observation."""
    return solve(Pomdp.of(tables), observed_start=True)


def solve(pomdp: Pomdp, observed_start: bool = False) -> Solution:
    """Solve a POMDP exactly if its reachable beliefs are few, and else by a point-based bound.

    With `observed_start`, an observation comes before the first action, as in `Tabular`.
    """
    if observed_start:
        roots = pomdp.by_observation(pomdp.start, 0)
    else:
        roots = Branches(np.zeros(1, int), np.zeros(1, int), np.ones(1), pomdp.start)
    known = BeliefSet(pomdp, roots)
    if known.add_reachable(MAX_BELIEFS, MAX_ENTRIES):
        values, iterations, residual = policy_iteration(
            pomdp.discount * known.transition_matrix(), known.beliefs @ pomdp.rewards
        )
        if _rounding_is_harmless(pomdp.rewards, values):
            return Solution(
                True, known, lambda beliefs: values[known.nearest(beliefs)], iterations, residual
            )
    bound = PointBased(BeliefSet(pomdp, roots))
    bound.improve()
    return Solution(False, bound.points, bound.action_values, bound.iterations, bound.residual)


def _rounding_is_harmless(rewards: np.ndarray, values: np.ndarray) -> bool:
    """Say whether values can be trusted although beliefs were merged at DECIMALS places.

    They cannot if a huge reward may hang on a chance too small to tell two beliefs apart.
    """
    sizes = np.abs(rewards[rewards != 0])
    if not len(sizes):
        return True
    return 10.0 ** (4 - DECIMALS) * sizes.max() <= max(sizes.min(), abs(values.max()))


def policy_iteration(transitions: csr_array, rewards: np.ndarray) -> tuple[np.ndarray, int, float]:
    """Solve an MDP, given its discounted transitions [N * A, N] and its rewards [N, A].

    It returns the action values, the number of iterations, and the last one's largest change.
    """
    nodes, n_actions = np.arange(len(rewards)), rewards.shape[1]

    def backed_up(values: np.ndarray) -> np.ndarray:
        """Give the action values [N, A] that one Bellman step makes of the next states' values."""
        return rewards + (transitions @ values).reshape(rewards.shape)

    q, iterations = rewards, 0
    while True:
        for _ in range(_SWEEPS):
            q = backed_up(q.max(1))
        taken = nodes * n_actions + q.argmax(1)
        system = csr_array(identity(len(nodes))) - transitions[taken]
        values = np.atleast_1d(spsolve(system.tocsc(), rewards.ravel()[taken]))
        q, iterations = backed_up(values), iterations + 1
        residual = float((q.max(1) - values).max())
        if residual <= 1e-11 * np.abs(values).max():
            return q, iterations, max(0.0, residual)
