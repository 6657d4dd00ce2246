"""The calibration audit that needs no model, and the pairs of a user's task that miss."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from qpwm.analysis.calibration import PRIMARY, sample_pairs
from qpwm.analysis.calibration_pairs import Columns, measured
from qpwm.analysis.oracle import DISCOUNT, ActionValues, belief_values, min_max_scaled
from qpwm.analysis.solver import solve
from qpwm.beliefs.exact import BeliefGraph
from qpwm.beliefs.live import live_posteriors
from qpwm.responses.building import profiles_of
from qpwm.responses.profiles import Profiles
from qpwm.settings import ResponseSettings
from qpwm.simulation.collection import random_histories, random_policy
from qpwm.simulation.live import Live
from qpwm.simulation.pomdp import Pomdp, as_categoricals
from qpwm.simulation.simulator import frame_name
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import OwnTables, Tables
from qpwm.simulation.task import Task

MAX_BELIEFS, LIVE_BELIEFS = 2000, 200
ALIKE = 1e-6  # a test distance that is no more than rounding
# A gap in scaled values counts if it is more than that oracle's likely error.
MARGINS = {"exact": 0.001, "point-based": 0.02, "random-policy": 0.1}
_SHOWN = 5


class Audited(NamedTuple):
    profiles: Profiles
    values: ActionValues
    oracle: str
    history: Callable[[int], list[str]]  # observations, with the actions between them


def audited_beliefs(
    task: Task, responses: ResponseSettings, histories: int, particles: int, key: int
) -> Audited:
    """The two counts are for a task that is not finite."""
    if isinstance(task.simulator, Live):
        return sampled_beliefs(task, responses, histories, particles, key)
    if isinstance(task.simulator, OwnTables):
        return solved_beliefs(task, responses, key)
    assert isinstance(task.simulator, Tables)
    oracle = belief_values(graph := BeliefGraph(task.simulator))
    nodes = _at_most(len(oracle.values), key)
    profiles = profiles_of(
        task, graph.distributions().take(nodes), replace(responses, exact=True), key
    )
    return Audited(profiles, replace(oracle, values=oracle.values[nodes]), "exact", lambda _: [])


def solved_beliefs(task: Task, responses: ResponseSettings, key: int) -> Audited:
    """All reachable beliefs, or the solver's points; of very many, a random choice."""
    assert isinstance(task.simulator, OwnTables)
    solution = solve(Pomdp.of(task.simulator), observed_start=True)
    nodes = _at_most(len(solution.known), key)
    beliefs = solution.known.beliefs[nodes]
    return Audited(
        profiles_of(task, as_categoricals(beliefs), responses, key),
        ActionValues(solution.action_values(beliefs), solution.iterations, solution.residual),
        "exact" if solution.exact else "point-based",
        lambda row: solution.known.history(nodes[row]),
    )


def sampled_beliefs(
    task: Task, responses: ResponseSettings, count: int, particles: int, key: int
) -> Audited:
    """A live environment cannot be solved, so the random policy's values stand in for Q*."""
    live = task.simulator
    assert isinstance(live, Live)
    histories = random_histories(live, min(count, LIVE_BELIEFS), stream(key, "histories"))[0]
    posteriors = live_posteriors(live, histories, particles, stream(key, "particles"))
    values = [_random_values(live, own, stream(key, "values")) for own in posteriors.particles]

    def history(row: int) -> list[str]:
        observations, actions = histories[row]
        seen = [frame_name(np.array(one)) for one in observations]
        steps = zip([live.action_names[a] for a in actions], seen[1:], strict=True)
        return [seen[0], *(name for step in steps for name in step)]

    profiles = profiles_of(task, posteriors, responses, stream(key, "responses"))
    return Audited(profiles, ActionValues(np.array(values), 1, np.nan), "random-policy", history)


def uniform_pairs(audited: Audited, count: int, key: int) -> Columns:
    """With a single belief, it is paired with itself."""
    n = len(audited.profiles)
    pairs = sample_pairs(n, count, key) if n > 1 else np.zeros((1, 2), int)
    return measured(audited.profiles, audited.values, pairs) | {"oracle": audited.oracle}


def all_pairs(audited: Audited) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their test distances, their gaps in scaled Q*, and whether the tests are blind to the gap."""
    distances = pdist(audited.profiles.vectors(), "cityblock")
    scaled = pdist(min_max_scaled(audited.values.values), "chebyshev")
    return distances, scaled, (distances < ALIKE) & (scaled > MARGINS[audited.oracle])


def witnesses(audited: Audited, actions: list[str]) -> Iterator[dict[str, Any]]:
    """Of all pairs, those that the tests cannot tell apart, then other misses; no belief twice.

    `regret` is the least that any one action loses, in the worse of the two beliefs.
    """
    q, pairs = audited.values.values, np.column_stack(np.triu_indices(len(audited.profiles), 1))
    (distances, scaled, blind), gaps = all_pairs(audited), pdist(q, "chebyshev")
    missed = np.flatnonzero(blind | ((distances < PRIMARY[0]) & (scaled > PRIMARY[1])))
    losses = q.max(1, keepdims=True) - q
    regret = np.maximum(*losses[pairs[missed].T]).min(1)
    # Of pairs that are about as bad, the first have the shortest histories.
    keys = -scaled[missed].round(1), -(regret / (regret.max(initial=0) or 1)).round(1)
    order = np.lexsort((*keys, ~blind[missed]))
    for _ in range(_SHOWN):
        if not len(order):
            return
        pair = pairs[at := missed[i := order[0]]]
        order = order[~np.isin(pairs[missed[order]], pair).any(1)]
        yield {
            "test_distance": distances[at],
            "gap": gaps[at],
            "scaled_gap": scaled[at],
            "regret": regret[i],
            "blind": blind[at],
            **{f"history_{n}": _told(audited.history(row)) for n, row in enumerate(pair, 1)},
            **{f"best_{n}": actions[q[row].argmax()] for n, row in enumerate(pair, 1)},
        }


def _at_most(count: int, key: int) -> np.ndarray:
    return np.sort(np.random.default_rng(key).permutation(count)[:MAX_BELIEFS])


def _told(history: list[str]) -> str:
    return " ".join(f"[{name}]" if i % 2 else name for i, name in enumerate(history))


def _random_values(live: Live, particles: np.ndarray, key: int) -> np.ndarray:
    """Each first action's mean return over the particles, which all share their random numbers."""
    first, particle = np.divmod(np.arange(live.n_actions * len(particles)), len(particles))
    states, returns = particles[particle], np.zeros(len(first))
    policy = random_policy(live.n_actions, stream(key, "actions"))
    for time in range(live.horizon):
        on = np.flatnonzero(~live.ended(states))
        actions = policy(time, particle[on], states, states) if time else first[on]
        states[on], rewards = live.advance(states[on], actions, key, particle[on], time)
        returns[on] += DISCOUNT**time * rewards
    return returns.reshape(live.n_actions, -1).mean(1)
