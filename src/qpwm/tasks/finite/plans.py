"""Tests that compare plans. Each reports whether its plan earns more than a rival, drawn at random.

A plan takes one action, adopts a belief that fits what it then sees, and from there acts as the
solver would. So plans remember, and seek information, as the tests of `choices.py` do not. Only the
order of their returns from one state counts, so no fee, penalty or discount sets a scale.
"""

import numpy as np

from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.finite.solver import Solution
from qpwm.tasks.values import ROUNDING, at_most

_LEAST_STEPS = 100  # that a plan lasts, whatever the horizon
_WAYS = 16  # with only one, plans that are surprised would all earn the same
_ENTRIES = 3_000_000  # of the table of values by state and adopted belief


def plan_tests(tables: CustomTabular, solution: Solution, count: int) -> np.ndarray:
    """Give each plan's chance [P, S] to beat a rival from each state. A draw counts half."""
    returns = plan_returns(tables, solution, count, max(_LEAST_STEPS, tables.horizon))[0]
    tolerance = ROUNDING * np.abs(returns.max(0))
    leads = [
        (np.sign(gaps := one - returns) * (np.abs(gaps) > tolerance)).sum(0) for one in returns
    ]
    return 0.5 + 0.5 * np.array(leads) / (len(returns) - 1)


def plan_returns(
    tables: CustomTabular, solution: Solution, count: int, steps: int, ways: int = _WAYS
) -> tuple[np.ndarray, np.ndarray]:
    """Give each plan's expected return from each state [P, S], and its first action [P].

    After an observation that its belief rules out, a plan goes on in one of so many `ways`.
    """
    rng = np.random.default_rng(0)
    pomdp, emission, states = solution.known.pomdp, tables.emission, np.arange(tables.n_states)
    room = _ENTRIES // max(emission.values.size, pomdp.n_observations)
    beliefs = solution.known.beliefs[at_most(len(solution.known), 0)]
    beliefs = beliefs[np.sort(rng.permutation(beliefs.shape[0])[: max(1, room)])]
    acts, fits = (
        solution.action_values(beliefs).argmax(1),
        (beliefs @ pomdp.emissions[0]).toarray() > 0,
    )

    def adopted() -> np.ndarray:
        """For each observation, one of the beliefs under which it could be the latest."""
        return (fits * rng.random(fits.shape, np.float32)).argmax(0)

    following = np.array([adopted() for _ in range(ways)])[rng.integers(ways, size=len(acts))]
    sizes = beliefs.power(2).sum(axis=1)
    by_action = {a: np.flatnonzero(acts == a) for a in np.unique(acts).tolist()}
    for action, own in by_action.items():
        found = pomdp.branches(beliefs[own], action)
        for first in range(0, len(found.parents), 1000):
            some = np.arange(first, min(first + 1000, len(found.parents)))
            nearest = (sizes - 2 * (found.beliefs[some] @ beliefs.T).toarray()).argmin(1)
            following[own[found.parents[some]], found.observations[some]] = nearest

    def on_arrival(values: np.ndarray, next_belief: np.ndarray) -> np.ndarray:
        """[S, n] from values [S, beliefs], for n ways [n, O] of going on from an observation."""
        entries = zip(emission.values.T, emission.probabilities.T, strict=True)
        return np.sum(
            [p[:, None] * values[states[:, None], next_belief.T[o]] for o, p in entries], 0
        )

    def backed_up(action: int, later: np.ndarray) -> np.ndarray:
        return pomdp.rewards[:, [action]] + pomdp.discount * (pomdp.transitions[action] @ later)

    values = np.zeros((len(states), len(acts)))
    for _ in range(steps - 1):
        later = on_arrival(values, following)
        for action, own in by_action.items():
            values[:, own] = backed_up(action, later[:, own])
    firsts = np.arange(max(count, pomdp.n_actions)) % pomdp.n_actions
    returns = [backed_up(int(a), on_arrival(values, adopted()[None])) for a in firsts]
    return np.hstack(returns).T, firsts
