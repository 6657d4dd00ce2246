"""Q* of a finite task: value iteration on its reachable beliefs (appendix E.1)."""

import numpy as np

from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.values import DISCOUNT, ActionValues

TOLERANCE = 1e-6


def belief_values(
    graph: BeliefGraph, discount: float = DISCOUNT, tolerance: float = TOLERANCE
) -> ActionValues:
    """Compute Q* for every reachable belief, by discounted value iteration with no horizon.

    It completes the graph, and the values have a row for each of its nodes.
    """
    transitions = graph.complete()
    rewards = graph.distributions().expect(graph.tables.reward)
    values, iterations, residual = rewards, 0, np.inf
    while residual >= tolerance:
        backed_up = rewards + discount * (transitions @ values.max(1)).reshape(rewards.shape)
        values, residual = backed_up, float(np.abs(backed_up - values).max())
        iterations += 1
    return ActionValues(values, iterations, residual)
