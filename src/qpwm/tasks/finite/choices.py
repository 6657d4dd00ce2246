"""Tests that ask which action will be the best one, at the choices that need memory.

From a state, play as well as one could who saw the state. A test names one of the choices on the
way, such as the next or the last, and splits the actions in two. Its outcome is the half that holds
the best action there. So it counts choices and not steps, and no reward's size matters to it.
"""

import numpy as np
from scipy.linalg import hadamard
from scipy.sparse import csr_array, diags_array, identity, kron
from scipy.sparse.linalg import splu

from qpwm.tasks.calibration import ALIKE
from qpwm.tasks.finite.plans import plan_tests
from qpwm.tasks.finite.pomdp import as_matrix
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.finite.solver import policy_iteration, solve_tables
from qpwm.tasks.finite.tests import PlannedWalks, coded
from qpwm.tasks.values import ROUNDING, at_most
from qpwm.tasks.walks import walks

_SHARES = 0.1, 0.25, 0.65  # of the weight: for ordinary tests, plans and choices
_WALKS, _PLANS, _SPLITS = 10, 25, 15  # at most
_SWAPS = 8  # random ways to swap the halves that are tried
_NEXT, _LAST = 8, 100  # choices that have tests of their own, and the one that stands for the last
_LEAK = 1e-10  # of each step, so that play which never meets a choice still has a solution


def control_tests(tables: CustomTabular, probes: np.ndarray, steps: int) -> PlannedWalks | None:
    """Give a finite task its tests: choices, plans, and a few ordinary ones of at most `steps`.

    It is None if the task hides something, and yet no history says anything about the best way to
    act. Ordinary tests alone would then reward a latent for what does not matter.
    """
    solution = solve_tables(tables)
    beliefs = solution.known.beliefs[at_most(len(solution.known), 0)]

    def telling(chances: np.ndarray) -> np.ndarray:
        return chances[np.ptp(beliefs @ chances.T, axis=0) > ALIKE]

    plans = telling(plan_tests(tables, solution, _PLANS))
    choices = telling(choice_tests(tables, beliefs))
    hides = len(np.unique(tables.emission.values[~tables.terminal])) < (~tables.terminal).sum()
    if hides and not len(plans) + len(choices):
        return None
    ordinary = coded(
        walks(tables.n_actions, len(probes), steps, _WALKS), probes, len(tables.observations)
    )
    count = len(ordinary.weights)
    ordinary = ordinary.take(np.linspace(0, count - 1, min(_WALKS, count), dtype=int).tolist())
    counts = np.array([len(ordinary.weights), len(plans), len(choices)])
    weights = np.repeat(_SHARES / counts.clip(1), counts)
    return ordinary.and_plans(np.vstack([plans, choices]), weights / weights.sum())


def choice_tests(tables: CustomTabular, beliefs: csr_array) -> np.ndarray:
    """Give each test's chance [P, S] of the first half, shifted so that the usual chance is a half.

    A choice needs memory if no one action is best in all the states that show the same. Where the
    best action depends on both a memory and what is shown there, as in matching to a sample, fixed
    halves tell nothing. So if any of the `beliefs` is like that, more tests swap the halves by
    observation.
    """
    best, shows = best_actions(tables), as_matrix(tables.emission, len(tables.observations))
    choices = ~best.all(1) & ~tables.terminal
    unsettled = (shows[choices].T @ ~best[choices] > 0).all(1)
    choices &= shows @ unsettled > 0
    if not choices.any():
        return np.zeros((0, tables.n_states))
    acting = best / best.sum(1, keepdims=True) * ~tables.terminal[:, None]
    rng, size = np.random.default_rng(0), 2 ** (tables.n_actions - 1).bit_length()
    halves = hadamard(size)[: tables.n_actions, rng.permutation(size - 1)[:_SPLITS] + 1]
    answers, at = acting @ halves * choices[:, None], shows.T * choices
    usual = at @ answers / at.sum(axis=1).clip(ROUNDING)[:, None]

    def by_choice(signs: np.ndarray) -> np.ndarray:
        """Follow the answers to each choice, with the halves' signs [O, splits] as given."""
        signed = (shows @ signs) * answers - shows @ (signs * usual)
        return _at_choices(tables, acting, choices, signed * choices[:, None])

    tests = by_choice(np.ones(usual.shape))
    swapped = [by_choice(rng.choice([-1, 1], usual.shape)) for _ in range(_SWAPS)]
    decided = [np.abs(beliefs @ one).max(1) for one in (tests, *swapped)]
    more = [
        one
        for one, by in zip(swapped, decided[1:], strict=True)
        if (by > 2 * decided[0] + 0.1).any()
    ]
    tests = np.hstack([tests, *more[:2]]).T
    return 0.5 + 0.5 * tests / (np.abs(tests).max() or 1)


def _at_choices(
    tables: CustomTabular, acting: np.ndarray, choices: np.ndarray, answers: np.ndarray
) -> np.ndarray:
    """Give the mean of the `answers` [S, n] at each of the next choices, and at the last one.

    Play follows the policy `acting` [S, A], and `choices` flags the states that count.
    """
    moves = as_matrix(tables.transition, tables.n_states)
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
    return np.hstack([*tests, reached])


def best_actions(tables: CustomTabular) -> np.ndarray:
    """Flag the actions [S, A] that are best for one who sees the state."""
    onward = tables.discount * as_matrix(tables.transition, tables.n_states)
    values = policy_iteration(onward, tables.reward)[0]
    most = values.max(1, keepdims=True)
    return values >= most - ROUNDING * np.abs(most)
