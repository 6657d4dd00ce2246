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
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.finite.solver import policy_iteration, solve_tables
from qpwm.tasks.finite.tests import PlannedWalks, coded
from qpwm.tasks.values import ROUNDING
from qpwm.tasks.walks import walks

_SHARES = 0.1, 0.25, 0.65  # of the weight: for ordinary tests, plans and choices
_WALKS, _PLANS, _HALVINGS = 10, 25, 15  # at most: ordinary tests, plans, ways to halve the actions
_SWAPS = 8  # random ways to swap the halves that are tried
_NEXT_CHOICES = 8  # each of the first so many choices is tested
_LAST_CHOICE = 100  # and so is this one, which stands for an episode's last
_LEAK = 1e-10  # of each step, so that play which never meets a choice still has a solution


def control_tests(tables: CustomTabular, probes: np.ndarray, steps: int) -> PlannedWalks | None:
    """Give a finite task its tests: choices, plans, and a few ordinary ones of at most `steps`.

    It is None if the task hides something, and yet no history says anything about the best way to
    act. Ordinary tests alone would then reward a latent for what does not matter.
    """
    solution = solve_tables(tables)
    beliefs = solution.sampled_beliefs()

    def informative(chances: np.ndarray) -> np.ndarray:
        """Keep those of the tests [P, S] to which not all beliefs respond alike."""
        return chances[np.ptp(beliefs @ chances.T, axis=0) > ALIKE]

    plans = informative(plan_tests(tables, solution, _PLANS))
    choices = informative(choice_tests(tables, beliefs))
    running = ~tables.terminal
    hides_state = len(np.unique(tables.emission.values[running])) < running.sum()
    if hides_state and len(plans) + len(choices) == 0:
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
    """Make the tests that ask which half of the actions holds the best one at a coming choice.

    It gives each test's chance [P, S] of the first half, shifted so that the usual chance is a
    half. Where the best action depends on both a memory and what is shown there, as in matching to
    a sample, fixed halves tell nothing. So if any of the `beliefs` is like that, more tests swap
    the halves by observation.
    """
    best, emission = best_actions(tables), tables.emission_matrix()
    is_choice = _choices_needing_memory(best, emission, tables.terminal)
    if not is_choice.any():
        return np.zeros((0, tables.n_states))
    policy = best / best.sum(1, keepdims=True) * ~tables.terminal[:, None]
    rng = np.random.default_rng(0)
    # An answer is 1 where the best actions lie in the first half, and -1 where in the second.
    answers = policy @ _halvings(tables.n_actions, rng) * is_choice[:, None]
    shown_at_choices = emission.T * is_choice
    usual = shown_at_choices @ answers / shown_at_choices.sum(axis=1).clip(ROUNDING)[:, None]

    def tests_with(signs: np.ndarray) -> np.ndarray:
        """Make the tests [S, P] whose halves are swapped where `signs` [O, halvings] is -1."""
        centred = (emission @ signs) * answers - emission @ (signs * usual)
        return _answers_at_choices(tables, policy, is_choice, centred * is_choice[:, None])

    def clearest_answer(tests: np.ndarray) -> np.ndarray:
        """Give each belief's strongest response to any of these tests [S, P]."""
        return np.abs(beliefs @ tests).max(1)

    fixed = tests_with(np.ones(usual.shape))
    swapped = [tests_with(rng.choice([-1, 1], usual.shape)) for _ in range(_SWAPS)]
    to_beat = 2 * clearest_answer(fixed) + 0.1
    clearer = [tests for tests in swapped if (clearest_answer(tests) > to_beat).any()]
    tests = np.hstack([fixed, *clearer[:2]]).T
    return 0.5 + 0.5 * tests / (np.abs(tests).max() or 1)


def _choices_needing_memory(
    best: np.ndarray, emission: csr_array, terminal: np.ndarray
) -> np.ndarray:
    """Flag the states [S] in which the action matters and the observation does not settle it.

    It does not settle it if no one action is among the `best` in all the states that show it.
    """
    action_matters = ~best.all(1) & ~terminal
    unsettled = (emission[action_matters].T @ ~best[action_matters] > 0).all(1)
    return action_matters & (emission @ unsettled > 0)


def _halvings(n_actions: int, rng: np.random.Generator) -> np.ndarray:
    """Give ways to split the actions in two, as signs [A, halvings] from a Hadamard matrix."""
    size = 2 ** (n_actions - 1).bit_length()
    return hadamard(size)[:n_actions, rng.permutation(size - 1)[:_HALVINGS] + 1]


def _answers_at_choices(
    tables: CustomTabular, policy: np.ndarray, is_choice: np.ndarray, answers: np.ndarray
) -> np.ndarray:
    """From each state, give the expected `answers` [S, n] at each next choice and at the last one.

    Play follows `policy` [S, A], and `is_choice` flags the states that count as choices.
    """
    sum_over_actions = kron(identity(tables.n_states), np.ones((1, tables.n_actions)))
    step = csr_array(sum_over_actions @ diags_array(policy.ravel()) @ tables.transition_matrix())
    step_between_choices = diags_array((1 - _LEAK) * ~is_choice) @ step
    at_next_choice = splu((identity(tables.n_states) - step_between_choices).tocsc()).solve
    chance_of_no_more = (1 - step @ at_next_choice(is_choice.astype(float)))[:, None]

    tests, later = [], answers
    for number in range(_LAST_CHOICE):
        reached = at_next_choice(later)
        if number < _NEXT_CHOICES:
            tests.append(reached)
        # An episode with too few choices left reports its last one.
        later = is_choice[:, None] * (step @ reached) + chance_of_no_more * answers
    return np.hstack([*tests, reached])


def best_actions(tables: CustomTabular) -> np.ndarray:
    """Flag the actions [S, A] that are best for an agent that sees the state."""
    values = policy_iteration(tables.discount * tables.transition_matrix(), tables.reward)[0]
    highest = values.max(1, keepdims=True)
    return values >= highest - ROUNDING * np.abs(highest)
