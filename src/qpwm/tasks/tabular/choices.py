"""Tests that ask which action will be the best one, at the choices that are still to come.

From a state, play as well as one could who saw the state. A test names one of the choices on the
way, such as the next or the last, and has a rule that guesses an action from what is observed
there. Its outcome is whether the guess is a best action. So it counts choices and not steps, and
does not depend on the size of any reward.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, identity, kron
from scipy.sparse.linalg import splu

from qpwm.tasks.tabular.plans import plan_tests
from qpwm.tasks.tabular.pomdp import as_matrix
from qpwm.tasks.tabular.simulator import CustomTabular
from qpwm.tasks.tabular.solver import Solution, policy_iteration, solve_tables
from qpwm.tasks.tabular.tests import PlannedWalks, coded
from qpwm.tasks.values import DISCOUNT, ROUNDING, at_most
from qpwm.tasks.walks import walks

_WALKS, _PLANS, _CHOICES = 10, 25, 65  # tests of each kind
_NEXT, _LAST = 8, 200  # choices that have tests of their own, and the one that stands for the last
_LEAK = 1e-10  # of each step, so that play which never meets a choice still has a solution


def control_tests(tables: CustomTabular, probes: np.ndarray, steps: int) -> PlannedWalks | None:
    """Give a finite task its tests: choices, plans, and a few ordinary ones of at most `steps`.

    It is None if no history says anything about the best way to act.
    """
    solution = solve_tables(tables)
    plans = _telling(plan_tests(tables, solution, _PLANS), solution)
    if not len(plans):
        return None
    choices = _telling(choice_tests(tables), solution)
    # The earliest are repeated to make up the number, so each kind keeps its share of the weight.
    chances = np.vstack(
        [np.resize(choices, (_CHOICES * bool(len(choices)), tables.n_states)), plans]
    )
    ordinary = walks(tables.n_actions, len(probes), steps, _WALKS)
    kept = np.linspace(0, len(ordinary.weights) - 1, min(_WALKS, len(ordinary.weights)), dtype=int)
    return coded(ordinary, probes, len(tables.observations)).take(kept.tolist()).and_plans(chances)


def with_control_tests(task: Any) -> Any:
    """Give a built-in finite task the tests that a custom one would get."""
    tables = task.simulator
    names = ([str(i) for i in range(n)] for n in (tables.n_actions, len(tables.observations)))
    custom = CustomTabular(*vars(tables).values(), True, DISCOUNT, *names)  # type: ignore[call-arg]
    return replace(task, tests=control_tests(custom, np.arange(tables.n_states)[None], steps=5))


def choice_tests(tables: CustomTabular) -> np.ndarray:
    """Give each test's chance [P, S] of a right guess, less what is usual at that observation.

    The choices are those that need memory, where no one action is best in all the states that show
    the same. If there are none, they are all the states in which some action is worse.
    """
    best, shows = best_actions(tables), as_matrix(tables.emission, len(tables.observations))
    choices = ~best.all(1) & ~tables.terminal
    unsettled = (shows[choices].T @ ~best[choices] > 0).all(1)
    if unsettled.any():
        choices &= shows @ unsettled > 0
    if not choices.any():
        return np.zeros((0, tables.n_states))
    answers = _guesses(best, shows, choices, centred=unsettled.any()) * choices[:, None]

    moves = as_matrix(tables.transition, tables.n_states)
    acting = best / best.sum(1, keepdims=True) * ~tables.terminal[:, None]
    by_state = kron(identity(tables.n_states), np.ones((1, tables.n_actions)))
    step = csr_array(by_state @ diags_array(acting.ravel()) @ moves)
    passing = diags_array((1 - _LEAK) * ~choices) @ step
    at_next_choice = splu((identity(tables.n_states) - passing).tocsc()).solve
    is_last = (1 - step @ at_next_choice(1.0 * choices))[:, None]

    tests, later = [], answers
    for number in range(_LAST):
        reached = at_next_choice(later)
        tests += [reached] * (number < _NEXT)
        # An episode with too few choices left reports its last one.
        later = choices[:, None] * (step @ reached) + is_last * answers
    signed = np.hstack([reached, *tests]).T
    return 0.5 + 0.5 * signed / (np.abs(signed).max() or 1)


def best_actions(tables: CustomTabular) -> np.ndarray:
    """Flag the actions [S, A] that are best for one who sees the state."""
    onward = tables.discount * as_matrix(tables.transition, tables.n_states)
    values = policy_iteration(onward, tables.reward)[0]
    most = values.max(1, keepdims=True)
    return values >= most - ROUNDING * np.abs(most)


def _guesses(best: np.ndarray, shows: csr_array, choices: np.ndarray, centred: bool) -> np.ndarray:
    """Give each rule's chance [S, rules] to guess a best action, less its mean.

    A rule ranks the actions at random, and at each observation takes the first that is ever best
    there. Half of the rules rank them anew for each observation, which catches a right answer that
    depends on both a memory and what is shown. The mean is by observation if `centred`.
    """
    rng, weights = np.random.default_rng(0), shows[choices].T
    usual = weights @ best[choices] / np.maximum(weights.sum(axis=1), ROUNDING)[:, None]
    n_rules, entries = _CHOICES // (_NEXT + 1), shows.tocoo()
    order, guesses = rng.permutation(best.shape[1]), []
    for rule in range(n_rules):
        ranks = rng.random(usual.shape) if rule % 2 else np.roll(order, rule // 2)
        guess = np.where(usual > 0, 1 + ranks, 0).argmax(1)[entries.col]
        right = best[entries.row, guess] - (usual[entries.col, guess] if centred else 0.5)
        guesses.append(np.bincount(entries.row, entries.data * right, len(best)))
    return np.column_stack(guesses)


def _telling(chances: np.ndarray, solution: Solution) -> np.ndarray:
    """Keep the tests whose outcome differs between any two beliefs."""
    beliefs = solution.known.beliefs[at_most(len(solution.known), 0)]
    return chances[np.ptp(beliefs @ chances.T, axis=0) > 1e-6]
