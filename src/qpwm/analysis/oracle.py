"""Q* of a finite task: value iteration on its reachable beliefs (appendix E.1)."""

from dataclasses import dataclass

import numpy as np

from qpwm.beliefs.exact import BeliefGraph
from qpwm.simulation.episodes import Histories
from qpwm.simulation.tables import Tables

DISCOUNT = 0.99  # of every oracle, whatever the models are trained with
TOLERANCE = 1e-6


@dataclass(frozen=True)
class ActionValues:
    values: np.ndarray  # [histories or beliefs, A]
    iterations: int
    residual: float  # the largest change in the last iteration


def belief_values(
    graph: BeliefGraph, discount: float = DISCOUNT, tolerance: float = TOLERANCE
) -> ActionValues:
    """Stationary and discounted, with a row for each of the graph's beliefs once it is complete."""
    onward = graph.complete()
    rewards = graph.distributions().expect(graph.tables.reward)
    values, iterations, residual = rewards, 0, np.inf
    while residual >= tolerance:
        backed_up = rewards + discount * (onward @ values.max(1)).reshape(rewards.shape)
        values, residual = backed_up, float(np.abs(backed_up - values).max())
        iterations += 1
    return ActionValues(values, iterations, residual)


def history_values(tables: Tables, histories: Histories) -> ActionValues:
    solved = belief_values(graph := BeliefGraph(tables))
    nodes = [graph.trace(*histories[h])[-1] for h in range(len(histories))]
    return ActionValues(solved.values[nodes], solved.iterations, solved.residual)


def min_max_scaled(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)
