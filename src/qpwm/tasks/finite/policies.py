"""A finite task's reference policies. Each acts on the exact belief, never on the true state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qpwm.tasks.collection import behave, behaviour_shares
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import NO_ACTION, Policy
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.pomdp import as_matrix
from qpwm.tasks.finite.simulator import CustomTabular, Tabular
from qpwm.tasks.finite.solver import solve_tables
from qpwm.tasks.settings import ReplaySettings
from qpwm.tasks.task import Search

_IMPATIENCE = 1 - 1e-9  # of equally safe routes, the optimum takes the shortest
_CLOSURE = 1e-8  # and with nothing left to win, it ends the episode


def planning(seen_in: Tabular, graph: BeliefGraph, scorer: "TableScorer", search: Search) -> Policy:
    """The models' planner, on the true simulator."""

    def plan(time: int, episodes: np.ndarray, nodes: list[int]) -> np.ndarray:
        tables = graph.tables
        beliefs = as_matrix(Categoricals.of([graph.beliefs[n] for n in nodes]), tables.n_states)
        return search(partial(scorer.score, beliefs), tables.n_actions, episodes, time)

    return _on_beliefs(seen_in, graph, plan)


def optimal(seen_in: Tabular, graph: BeliefGraph) -> Policy:
    chances = success_chances(graph)
    return _on_beliefs(seen_in, graph, lambda time, _, nodes: chances[time, nodes].argmax(1))


def success_chances(graph: BeliefGraph) -> np.ndarray:
    """The best chance of success before the horizon, [time, belief, A], by backward induction."""
    tables, onward = graph.tables, graph.complete()
    wins = tables.after_step(np.where(tables.success, 1, _CLOSURE * tables.terminal))
    now = graph.distributions().expect(wins)
    chances = [now]
    for _ in range(tables.horizon - 1):
        chances.append(now + _IMPATIENCE * (onward @ chances[-1].max(1)).reshape(now.shape))
    return np.stack(chances[::-1])


class TableScorer:
    """Scores plans as a perfect model would: true dynamics, then the replay's own value."""

    def __init__(
        self, tables: Tabular, experts: np.ndarray, replay: ReplaySettings, discount: float
    ) -> None:
        self._tables, self._discount = tables, discount
        self._transition = as_matrix(tables.transition, tables.n_states)
        shares, states = behaviour_shares(len(experts), replay), np.arange(tables.n_states)
        policies = [
            behave(tables, experts, replay.epsilon, np.full_like(states, which), states)
            for which in range(len(shares))
        ]
        values = np.zeros((tables.n_states, len(policies)))
        for _ in range(tables.horizon):
            returns = tables.reward[..., None] + discount * tables.after_step(values)
            values = np.einsum("psa,sap->sp", policies, returns)
        self._leaf_value = values @ shares

    def score(self, beliefs: csr_array, plans: np.ndarray) -> np.ndarray:
        """Beliefs [E, S] and plans [E, population, horizon] -> expected returns [E, population]."""
        mass = beliefs[np.repeat(np.arange(len(plans)), plans.shape[1])]
        returns = np.zeros(mass.shape[0])
        for depth, actions in enumerate(plans.reshape(len(returns), -1).T):
            moves = mass.indices * self._tables.n_actions + np.repeat(actions, np.diff(mass.indptr))
            acting = csr_array(
                (mass.data, moves, mass.indptr), shape=(len(returns), self._tables.reward.size)
            )
            returns += self._discount**depth * (acting @ self._tables.reward.ravel())
            mass = acting @ self._transition
        returns += self._discount ** plans.shape[2] * (mass @ self._leaf_value)
        return returns.reshape(plans.shape[:2])


def _on_beliefs(
    seen_in: Tabular, graph: BeliefGraph, choose: Callable[[int, np.ndarray, list[int]], np.ndarray]
) -> Policy:
    """Filters each episode's observations under the prior, and lets `choose` act on the result."""
    in_prior = {frame.tobytes(): i for i, frame in enumerate(graph.tables.observations)}
    last: dict[int, tuple[int, int]] = {}

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        nodes = [
            graph.update(*last.get(e, (graph.BEFORE_START, NO_ACTION)), in_prior[frame.tobytes()])
            for e, frame in zip(episodes.tolist(), seen_in.observations[frames], strict=True)
        ]
        actions = choose(time, episodes, nodes)
        last.update(zip(episodes.tolist(), zip(nodes, actions.tolist(), strict=True), strict=True))
        return actions

    return policy


def greedy(tables: CustomTabular) -> Policy:
    """Greedy in the discounted values, which is not quite optimal for a finite horizon."""
    solution = solve_tables(tables)
    pomdp = solution.known.pomdp
    last: list[Any] = []  # the episodes that ran, their beliefs and their actions

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, seen: np.ndarray) -> np.ndarray:
        if time == 0:
            beliefs = pomdp.given(pomdp.start[0 * episodes], 0, seen)
        else:
            rows = np.searchsorted(last[0], episodes)
            beliefs = pomdp.update(last[1][rows], last[2][rows], seen)
        last[:] = episodes, beliefs, solution.action_values(beliefs).argmax(1)
        return last[2]

    return policy
