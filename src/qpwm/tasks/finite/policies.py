"""A finite task's reference policies. Each acts on the exact belief, never on the true state."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from qpwm.tasks.collection import behave, behaviour_shares
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import NO_ACTION, Policy
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.simulator import CustomTabular, Tabular, as_matrix
from qpwm.tasks.finite.solver import solve_tables
from qpwm.tasks.settings import ReplaySettings
from qpwm.tasks.task import Search

_IMPATIENCE = 1 - 1e-9  # of equally safe routes, the optimum takes the shortest
_CLOSURE = 1e-8  # and with nothing left to win, it ends the episode


def simulator_cem(
    played: Tabular, graph: BeliefGraph, scorer: "TableScorer", search: Search
) -> Policy:
    """Make the policy that runs the models' planner on the true dynamics and the exact belief."""

    def plan(time: int, episodes: np.ndarray, nodes: list[int]) -> np.ndarray:
        """Search for each episode's next action, from the belief at its node."""
        tables = graph.tables
        beliefs = as_matrix(Categoricals.of([graph.beliefs[n] for n in nodes]), tables.n_states)
        return search(partial(scorer.score, beliefs), tables.n_actions, episodes, time)

    return _filtering_policy(played, graph, plan)


def optimal(played: Tabular, graph: BeliefGraph) -> Policy:
    """Make the policy that has the best chance of success before the horizon, given its belief."""
    chances = success_chances(graph)
    return _filtering_policy(played, graph, lambda time, _, nodes: chances[time, nodes].argmax(1))


def success_chances(graph: BeliefGraph) -> np.ndarray:
    """Find each action's best chance of success in time [time, belief, A] by backward induction."""
    tables, transitions = graph.tables, graph.complete()
    wins = tables.after_step(np.where(tables.success, 1, _CLOSURE * tables.terminal))
    now = graph.distributions().expect(wins)
    chances = [now]
    for _ in range(tables.horizon - 1):
        chances.append(now + _IMPATIENCE * (transitions @ chances[-1].max(1)).reshape(now.shape))
    return np.stack(chances[::-1])


class TableScorer:
    """Scores plans as a perfect model would, by the true dynamics.

    After a plan's last step it adds the value of the behaviour policies that fill the replay, since
    that is the value which a model learns.
    """

    def __init__(
        self, tables: Tabular, experts: np.ndarray, replay: ReplaySettings, discount: float
    ) -> None:
        self._tables, self._discount = tables, discount
        self._transition = tables.transition_matrix()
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
        """Give the expected return [E, population] of each plan from its episode's belief.

        `beliefs` are [E, S], and `plans` [E, population, horizon].
        """
        n_actions, rewards = self._tables.n_actions, self._tables.reward.ravel()
        mass = beliefs[np.repeat(np.arange(len(plans)), plans.shape[1])]
        returns = np.zeros(mass.shape[0])
        for depth, actions in enumerate(plans.reshape(len(returns), -1).T):
            # Each plan's chances over (state, action), with its action taken in every state.
            columns = mass.indices * n_actions + np.repeat(actions, np.diff(mass.indptr))
            joint = csr_array((mass.data, columns, mass.indptr), (len(returns), len(rewards)))
            returns += self._discount**depth * (joint @ rewards)
            mass = joint @ self._transition
        returns += self._discount ** plans.shape[2] * (mass @ self._leaf_value)
        return returns.reshape(plans.shape[:2])


def _filtering_policy(
    played: Tabular, graph: BeliefGraph, choose: Callable[[int, np.ndarray, list[int]], np.ndarray]
) -> Policy:
    """Make a policy that tracks each episode's belief in `graph`, and lets `choose` act on it.

    Episodes run on the tables `played`, which may number their observations unlike the graph's.
    `choose` takes the time, the running episodes and their nodes.
    """
    in_prior = graph.tables.observation_numbers()
    previous: dict[int, tuple[int, int]] = {}  # each episode's last node and action

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Update each running episode's belief by what it saw, and choose its action."""
        nodes = []
        for episode, frame in zip(episodes.tolist(), played.observations[frames], strict=True):
            node, action = previous.get(episode, (graph.BEFORE_START, NO_ACTION))
            nodes.append(graph.update(node, action, in_prior[frame.tobytes()]))
        actions = choose(time, episodes, nodes)
        for episode, node, action in zip(episodes.tolist(), nodes, actions.tolist(), strict=True):
            previous[episode] = node, action
        return actions

    return policy


class SolverPolicy:
    """The policy that takes the solver's best action at the exact belief.

    The solver's values are discounted, so this is not quite optimal for a finite horizon.
    """

    # Of the step before: the episodes that were running, their beliefs and their actions.
    _episodes: np.ndarray
    _beliefs: csr_array
    _actions: np.ndarray

    def __init__(self, tables: CustomTabular) -> None:
        self._solution = solve_tables(tables)

    def __call__(
        self, time: int, episodes: np.ndarray, _: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        """Update each running episode's belief by what it saw, and choose its action."""
        pomdp = self._solution.known.pomdp
        if time == 0:
            beliefs = pomdp.first_beliefs(seen)
        else:
            rows = np.searchsorted(self._episodes, episodes)
            beliefs = pomdp.update(self._beliefs[rows], self._actions[rows], seen)
        self._episodes, self._beliefs = episodes, beliefs
        self._actions = self._solution.action_values(beliefs).argmax(1)
        return self._actions
