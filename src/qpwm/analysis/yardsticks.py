"""Policies that bracket the methods. Each acts on the exact belief, never on the true state."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from qpwm.analysis.solver import solve
from qpwm.analysis.system_yardsticks import SimulatorCem, controller
from qpwm.beliefs.exact import BeliefGraph
from qpwm.planning.cem import cem, plan_draws
from qpwm.settings import PlannerSettings, ReplaySettings
from qpwm.simulation.collection import behave, behaviour_shares, random_policy
from qpwm.simulation.episodes import NO_ACTION, Policy
from qpwm.simulation.live import Live
from qpwm.simulation.pomdp import Pomdp, as_matrix
from qpwm.simulation.streams import stream
from qpwm.simulation.systems import System
from qpwm.simulation.tables import Categoricals, OwnTables, Tables
from qpwm.simulation.task import World

_IMPATIENCE = 1 - 1e-9  # of equally safe routes, the optimum takes the shortest
_CLOSURE = 1e-8  # and with nothing left to win, it ends the episode


def yardsticks(
    world: World, planner: PlannerSettings, replay: ReplaySettings, discount: float, key: int
) -> dict[str, Policy]:
    """Fresh policies for one call of `play` each. The fourth yardstick, memoryless, is a bound."""
    prior, experts = world.prior, world.prior_experts
    random = random_policy(prior.n_actions, stream(key, "random"))
    if isinstance(prior, Live):
        return {"random": random}
    if isinstance(prior, OwnTables):
        return {"random": random, "solver": _solver(Pomdp.of(prior))}
    if isinstance(prior, System):
        planned = SimulatorCem(prior, experts, planner, replay, discount, key)
        return {"random": random, "simulator-cem": planned, "optimal": controller(prior, experts)}
    graph = BeliefGraph(prior)
    chances, simulator = success_chances(graph), TableScorer(prior, experts, replay, discount)

    def plan(time: int, episodes: np.ndarray, nodes: list[int]) -> np.ndarray:
        beliefs = as_matrix(Categoricals.of([graph.beliefs[n] for n in nodes]), prior.n_states)
        draws = plan_draws(planner, key, episodes, time)
        actions = cem(
            lambda plans: simulator.score(beliefs, plans),
            draws,
            prior.n_actions,
            planner.elites,
        )
        return actions.numpy()

    return {
        "random": random,
        "simulator-cem": _on_beliefs(world, graph, plan),
        "optimal": _on_beliefs(world, graph, lambda time, _, nodes: chances[time, nodes].argmax(1)),
    }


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
        self, tables: Tables, experts: np.ndarray, replay: ReplaySettings, discount: float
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

    def score(self, beliefs: csr_array, plans: Tensor) -> Tensor:
        """Beliefs [E, S] and plans [E, population, horizon] -> expected returns [E, population]."""
        mass = beliefs[np.repeat(np.arange(len(plans)), plans.shape[1])]
        returns = np.zeros(mass.shape[0])
        for depth, actions in enumerate(plans.flatten(0, 1).numpy().T):
            moves = mass.indices * self._tables.n_actions + np.repeat(actions, np.diff(mass.indptr))
            acting = csr_array(
                (mass.data, moves, mass.indptr), shape=(len(returns), self._tables.reward.size)
            )
            returns += self._discount**depth * (acting @ self._tables.reward.ravel())
            mass = acting @ self._transition
        returns += self._discount ** plans.shape[2] * (mass @ self._leaf_value)
        return torch.from_numpy(returns).view(plans.shape[:2])


def _on_beliefs(
    world: World, graph: BeliefGraph, choose: Callable[[int, np.ndarray, list[int]], np.ndarray]
) -> Policy:
    """Filters each episode's observations under the prior, and lets `choose` act on the result."""
    in_prior = {frame.tobytes(): i for i, frame in enumerate(world.prior.observations)}
    last: dict[int, tuple[int, int]] = {}

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        nodes = [
            graph.update(*last.get(e, (graph.BEFORE_START, NO_ACTION)), in_prior[frame.tobytes()])
            for e, frame in zip(
                episodes.tolist(), world.simulator.observations[frames], strict=True
            )
        ]
        actions = choose(time, episodes, nodes)
        last.update(zip(episodes.tolist(), zip(nodes, actions.tolist(), strict=True), strict=True))
        return actions

    return policy


def _solver(pomdp: Pomdp) -> Policy:
    """Greedy in the discounted values, which is not quite optimal for a finite horizon."""
    solution = solve(pomdp, observed_start=True)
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
