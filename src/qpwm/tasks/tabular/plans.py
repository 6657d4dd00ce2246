"""Tests that see rewards: conditional plans, each of which reports its return as a coin's chance.

A plan takes one action, adopts a belief that fits what it then sees, and from there acts as the
solver would. Its expected return from each state is an alpha vector. If it adopts the true belief,
that return is Q*, so some plan tells apart any two histories that differ in Q*.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from qpwm.tasks.tabular.simulator import CustomTabular
from qpwm.tasks.tabular.solver import Solution, solve_tables
from qpwm.tasks.tabular.tests import CodedWalks, PlannedWalks, coded
from qpwm.tasks.values import DISCOUNT, at_most, min_max_scaled
from qpwm.tasks.walks import walks as ordinary_walks

POOL, STEPS = 400, 100  # plans to choose from, and the steps that one lasts
_ENTRIES = 3_000_000  # of the table of values by state and adopted belief
_PAIRS = 5000  # that the choice looks at: those which the ordinary tests serve worst
_NEAR = 0.01  # a test distance below which a gap in value counts as much as at 0


def with_control_tests(task: Any) -> Any:
    """A built-in finite task with the tests of a custom one, and three quarters on the plans."""
    tables, n_observations = task.simulator, len(task.simulator.observations)
    names = ([str(i) for i in range(n)] for n in (tables.n_actions, n_observations))
    own = CustomTabular(*vars(tables).values(), True, DISCOUNT, *names)  # type: ignore[call-arg]
    no_op = np.arange(tables.n_states)[None]
    walks = coded(ordinary_walks(tables.n_actions, 1, steps=5, count=50), no_op, n_observations)
    tests = with_plans(own, walks, count=50)
    weights = tests.weights * np.repeat([0.5, 1.5], [len(walks.weights), len(tests.chances)])
    return replace(task, tests=replace(tests, weights=weights))


def with_plans(tables: CustomTabular, walks: CodedWalks, count: int) -> PlannedWalks:
    """Half of the weight goes to at most `count` plans, chosen to keep gaps in Q* in proportion."""
    solution, rng = solve_tables(tables), np.random.default_rng(0)
    returns, first = plan_returns(tables, solution, rng)
    running = returns[:, ~tables.terminal]
    spans = np.ptp(running, axis=1, keepdims=True)
    # Each plan's returns fill [0, 1], but one whose return hardly varies is not blown up.
    chances = (returns - running.min(1, keepdims=True)) / np.maximum(spans, spans.max() / 10 or 1)
    chances = chances.clip(0, 1)
    beliefs = solution.known.beliefs[at_most(len(solution.known), 0)]
    responses = np.hstack([beliefs @ own for own in walks.state_responses(tables)])
    apart = pdist(responses[:, np.ptp(responses, axis=0) > 0], "cityblock") / (
        4 * len(walks.weights)
    )
    gaps = pdist(min_max_scaled(solution.action_values(beliefs)), "chebyshev")
    worst = np.argsort(-gaps / (apart + _NEAR), kind="stable")[:_PAIRS]
    ends = (side[worst] for side in np.triu_indices(beliefs.shape[0], 1))
    adds = np.abs(np.subtract(*((beliefs @ chances.T)[side] for side in ends))).T / (2 * count)
    apart, gaps, chosen = apart[worst], gaps[worst], list[int]()
    for _ in range(min(count, len(chances))):
        strain = np.square(gaps / (apart + adds + _NEAR)).sum(1)
        strain[chosen] = np.inf
        chosen.append(int(strain.argmin()))
        apart = apart + adds[chosen[-1]]
    return walks.and_plans(chances[chosen], first[chosen])


def plan_returns(
    tables: CustomTabular, solution: Solution, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each one's expected return from each state [P, S], and its first action [P]."""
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

    following = np.tile(adopted(), (len(acts), 1))  # after an observation that a belief rules out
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
    for _ in range(STEPS - 1):
        later = on_arrival(values, following)
        for action, own in by_action.items():
            values[:, own] = backed_up(action, later[:, own])
    firsts = np.arange(max(POOL, pomdp.n_actions)) % pomdp.n_actions
    returns = [backed_up(int(a), on_arrival(values, adopted()[None])) for a in firsts]
    return np.hstack(returns).T, firsts
