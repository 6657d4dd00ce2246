"""The approximate, belief-aware oracle of a `Continuous` (appendix E.1).

Q(x, b, a) is the belief's mean of one ridge regression per action and parameter. Each iteration
refits them to fresh returns of the policy that is greedy in the last fit.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from qpwm.streams import stream
from qpwm.tasks.continuous.beliefs import parameter_posteriors
from qpwm.tasks.continuous.simulator import Continuous
from qpwm.tasks.distributions import choose
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.settings import OracleSettings
from qpwm.tasks.values import DISCOUNT, ActionValues

SUPPORT = 0.5, 1.5  # the range of parameters that the oracle considers
RIDGE = 0.1
EPSILON, ANNEALING = 0.1, 20  # exploration falls from this rate to 0 over so many iterations
TOLERANCE = 1e-4


def quadratic_features(x: np.ndarray) -> np.ndarray:
    """Expand states to a constant, their entries and all products of two: [n, 4] -> [n, 15]."""
    padded = np.column_stack([np.ones(len(x)), x])
    pairs = combinations_with_replacement(padded.T, 2)
    return np.column_stack([first * second for first, second in pairs])


def monte_carlo_values(
    system: Continuous, histories: PackedHistories, settings: OracleSettings, key: int
) -> ActionValues:
    """Estimate Q* after each history, by fitted policy iteration on Monte Carlo returns.

    It is fitted on the first `settings.states` histories, and predicts for all of them.
    """
    support = replace(system, parameters=np.linspace(*SUPPORT, settings.masses))
    posteriors = parameter_posteriors(support, histories)
    beliefs, x = posteriors.probabilities, posteriors.visible.astype(float)
    features, n_states = quadratic_features(x), min(settings.states, len(histories))
    shape = n_states, system.n_actions, settings.returns
    state, action, _ = np.indices(shape).reshape(3, -1)

    weights = np.zeros((system.n_actions, settings.masses, features.shape[1]))
    values = np.zeros((len(x), system.n_actions))
    for iteration in range(settings.iterations):
        rng = np.random.default_rng(stream(key, iteration))
        drawn = choose(beliefs[state], rng.random(len(state)))
        epsilon = EPSILON * max(0, 1 - iteration / ANNEALING)
        starts = x[state], beliefs[state], drawn, action
        returns = system.dynamics.greedy_returns(
            *starts, support.parameters, weights, epsilon, DISCOUNT, system.horizon, rng
        )
        # A pair of action and parameter that was not drawn keeps its last fit.
        for a, parameter in np.unique(np.column_stack([action, drawn]), axis=0):
            rows = (action == a) & (drawn == parameter)
            weights[a, parameter] = _ridge(features[state[rows]], returns[rows])
        before = values
        values = np.einsum("hr,arf,hf->ha", beliefs, weights, features, optimize=True)
        residual = float(np.abs(values - before)[:n_states].max())
        if iteration >= ANNEALING and residual < TOLERANCE:
            break
    return ActionValues(values, iteration + 1, residual)


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Fit the weights of a ridge regression. The first is the intercept, and is not penalised."""
    penalty = RIDGE * np.eye(features.shape[1])
    penalty[0, 0] = 0
    return np.linalg.solve(features.T @ features + penalty, features.T @ targets)
