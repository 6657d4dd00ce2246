"""Our tests for the paper's finite tasks that are calibrated in its sense: on gaps in Q*.

Each plan reports its return as a coin's chance. That suits rewards between 0 and 1, as these tasks
have. A custom task's may have any size, so its tests compare choices instead.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from qpwm.tasks.finite.plans import plan_returns
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.finite.solver import solve_tables
from qpwm.tasks.finite.tests import CodedWalks, coded
from qpwm.tasks.values import DISCOUNT, at_most, min_max_scaled
from qpwm.tasks.walks import walks as ordinary_walks

_POOL, _STEPS = 400, 100  # plans to choose from, and the steps that one lasts
_PAIRS = 5000  # that the choice looks at: those which the ordinary tests serve worst
_NEAR = 0.01  # a test distance below which a gap in value counts as much as at 0


def with_control_tests(task: Any) -> Any:
    """Give a built-in finite task 50 ordinary tests, and 50 plans with 3/4 of the weight."""
    tables, n_observations = task.simulator, len(task.simulator.observations)
    names = ([str(i) for i in range(n)] for n in (tables.n_actions, n_observations))
    custom = CustomTabular(*vars(tables).values(), True, DISCOUNT, *names)  # type: ignore[call-arg]
    no_op = np.arange(tables.n_states)[None]
    walks = coded(ordinary_walks(tables.n_actions, 1, steps=5, count=50), no_op, n_observations)
    chances = _choose_plans(custom, walks, count=50)
    weights = np.r_[walks.weights / 4, np.full(len(chances), 0.75 / len(chances))]
    return replace(task, tests=walks.and_plans(chances, weights))


def _choose_plans(tables: CustomTabular, walks: CodedWalks, count: int) -> np.ndarray:
    """Choose greedily at most `count` plans that keep test distance in proportion to gaps in Q*.

    Returns each plan's return from each state as a chance, [P, S].
    """
    solution = solve_tables(tables)
    returns = plan_returns(tables, solution, _POOL, _STEPS, ways=1)[0]
    running = returns[:, ~tables.terminal]
    spans = np.ptp(running, axis=1, keepdims=True)
    # Each plan's returns fill [0, 1], but one whose return hardly varies is not blown up.
    chances = (returns - running.min(1, keepdims=True)) / np.maximum(spans, spans.max() / 10 or 1)
    chances = chances.clip(0, 1)
    beliefs = solution.known.beliefs[at_most(len(solution.known), 0)]
    responses = np.hstack([beliefs @ of_test for of_test in walks.state_responses(tables)])
    varying = responses[:, np.ptp(responses, axis=0) > 0]
    apart = pdist(varying, "cityblock") / (4 * len(walks.weights))  # by the ordinary tests alone
    gaps = pdist(min_max_scaled(solution.action_values(beliefs)), "chebyshev")
    worst = np.argsort(-gaps / (apart + _NEAR), kind="stable")[:_PAIRS]
    first, second = (side[worst] for side in np.triu_indices(beliefs.shape[0], 1))
    by_belief = beliefs @ chances.T
    adds = np.abs(by_belief[first] - by_belief[second]).T / (2 * count)  # [plan, pair], to `apart`
    apart, gaps, chosen = apart[worst], gaps[worst], list[int]()
    for _ in range(min(count, len(chances))):
        strain = np.square(gaps / (apart + adds + _NEAR)).sum(1)
        strain[chosen] = np.inf
        chosen.append(int(strain.argmin()))
        apart = apart + adds[chosen[-1]]
    return chances[chosen]
