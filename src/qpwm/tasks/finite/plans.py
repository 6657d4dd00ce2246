"""Tests that compare plans. Each reports whether its plan earns more than a rival, drawn at random.

A plan takes one action, adopts a belief that fits what it then sees, and from there acts as the
solver would. So plans remember, and seek information, as the tests of `choices.py` do not. Only the
order of their returns from one state counts, so no fee, penalty or discount sets a scale.
"""

import numpy as np
from scipy.sparse import csr_array

from qpwm.tasks.finite.pomdp import Branches
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.finite.solver import Solution
from qpwm.tasks.values import ROUNDING

_LEAST_STEPS = 100  # that a plan lasts, whatever the horizon
_WAYS = 16  # to go on after a surprise. With only one, surprised plans would all earn the same
_ENTRIES = 3_000_000  # of the table of values by state and adopted belief
_BRANCHES_AT_ONCE = 1000


def plan_tests(tables: CustomTabular, solution: Solution, count: int) -> np.ndarray:
    """Give each plan's chance [P, S] to beat a rival from each state. A draw counts half."""
    returns = plan_returns(tables, solution, count, max(_LEAST_STEPS, tables.horizon))[0]
    tolerance = ROUNDING * np.abs(returns.max(0))
    net_wins = []
    for plan in returns:
        leads = plan - returns
        net_wins.append((leads > tolerance).sum(0) - (leads < -tolerance).sum(0))
    return 0.5 + 0.5 * np.array(net_wins) / (len(returns) - 1)


def plan_returns(
    tables: CustomTabular, solution: Solution, count: int, steps: int, ways: int = _WAYS
) -> tuple[np.ndarray, np.ndarray]:
    """Draw plans, and give each one's expected return from each state [P, S] and its first action.

    There are `count` plans, and at least one for each action. After an observation that its belief
    rules out, a plan goes on in one of so many `ways`.
    """
    rng = np.random.default_rng(0)
    pomdp, emission, states = solution.known.pomdp, tables.emission, np.arange(tables.n_states)
    most_beliefs = max(1, _ENTRIES // max(emission.values.size, pomdp.n_observations))
    beliefs = solution.sampled_beliefs()
    beliefs = beliefs[np.sort(rng.permutation(beliefs.shape[0])[:most_beliefs])]
    greedy = solution.action_values(beliefs).argmax(1)
    rows_by_action = {a: np.flatnonzero(greedy == a) for a in np.unique(greedy).tolist()}
    fits = (beliefs @ pomdp.emissions[0]).toarray() > 0

    def draw_fitting_beliefs() -> np.ndarray:
        """For each observation, draw one of the beliefs under which it could be the latest."""
        return (fits * rng.random(fits.shape, np.float32)).argmax(0)

    # The belief that follows each belief and observation: by Bayes' rule, wherever that applies.
    after_surprise = np.array([draw_fitting_beliefs() for _ in range(ways)])
    following = after_surprise[rng.integers(ways, size=len(greedy))]
    for action, rows in rows_by_action.items():
        branches = pomdp.branches(beliefs[rows], action)
        following[rows[branches.parents], branches.observations] = _nearest(branches, beliefs)

    def on_arrival(values: np.ndarray, next_belief: np.ndarray) -> np.ndarray:
        """Average `values` [S, beliefs] over what each state shows, to give [S, n].

        `next_belief` [n, O] holds n rules for the belief that is adopted after each observation.
        """
        entries = zip(emission.values.T, emission.probabilities.T, strict=True)
        terms = [
            chance[:, None] * values[states[:, None], next_belief.T[seen]]
            for seen, chance in entries
        ]
        return np.sum(terms, 0)

    def backed_up(action: int, later: np.ndarray) -> np.ndarray:
        """Give the return [S, n] of taking this action, and then earning `later` [S, n]."""
        return pomdp.rewards[:, [action]] + pomdp.discount * (pomdp.transitions[action] @ later)

    values = np.zeros((len(states), len(greedy)))  # of holding each belief in each true state
    for _ in range(steps - 1):
        later = on_arrival(values, following)
        for action, rows in rows_by_action.items():
            values[:, rows] = backed_up(action, later[:, rows])
    first_actions = np.arange(max(count, pomdp.n_actions)) % pomdp.n_actions
    returns = [
        backed_up(action, on_arrival(values, draw_fitting_beliefs()[None]))
        for action in first_actions.tolist()
    ]
    return np.hstack(returns).T, first_actions


def _nearest(branches: Branches, beliefs: csr_array) -> np.ndarray:
    """Find the row of `beliefs` that is nearest to each branch's belief, in Euclidean distance."""
    square_norms = beliefs.power(2).sum(axis=1)
    nearest = np.empty(len(branches.parents), int)
    for first in range(0, len(nearest), _BRANCHES_AT_ONCE):
        rows = np.arange(first, min(first + _BRANCHES_AT_ONCE, len(nearest)))
        overlaps = (branches.beliefs[rows] @ beliefs.T).toarray()
        nearest[rows] = (square_norms - 2 * overlaps).argmin(1)
    return nearest
