"""The pairs that the calibration audit looks at: uniform ones, and those that a planner visits."""

import numpy as np

from qpwm.analysis.calibration import sample_pairs, value_gaps
from qpwm.analysis.monte_carlo_oracle import monte_carlo_values
from qpwm.analysis.oracle import ActionValues, belief_values, min_max_scaled
from qpwm.beliefs.exact import BeliefGraph, exact_posteriors
from qpwm.responses.building import profiles_of
from qpwm.responses.pairing import all_distances
from qpwm.responses.profiles import Profiles
from qpwm.settings import OracleSettings, ResponseSettings
from qpwm.simulation.episodes import Episodes, ragged
from qpwm.simulation.streams import stream
from qpwm.simulation.systems import System
from qpwm.simulation.tables import Tables
from qpwm.simulation.task import Task

Columns = dict[str, np.ndarray | float | str]


def finite_pairs(
    task: Task, played: Episodes, responses: ResponseSettings, count: int, key: int
) -> tuple[Columns, Columns]:
    """Uniform over the reachable beliefs, and over the steps of these episodes."""
    assert isinstance(task.simulator, Tables)
    oracle = belief_values(graph := BeliefGraph(task.simulator))
    profiles = profiles_of(task, graph.distributions(), responses, stream(key, "responses"))
    running = played.histories.lengths - played.ended
    seen = played.histories.prefixes(np.arange(len(running)), running)
    visited = np.concatenate([graph.trace(*seen[i]) for i in range(len(seen))])
    uniform, by_visit = (
        sample_pairs(n, count, stream(key, "pairs")) for n in (len(profiles), len(visited))
    )
    return measured(profiles, oracle, uniform), measured(profiles, oracle, visited[by_visit])


def system_pairs(
    task: Task,
    heldout: tuple[Profiles, ActionValues],
    played: Episodes,
    responses: ResponseSettings,
    oracle: OracleSettings,
    count: int,
    key: int,
) -> tuple[Columns, Columns]:
    """Among the held-out histories that the oracle was fitted on, and among visited ones.

    A regression is not to be trusted outside its data, so the visited ones get a fit of their own.
    """
    assert isinstance(task.simulator, System)
    episode, time = (part[~played.terminal] for part in ragged(played.histories.lengths))
    drawn = np.random.default_rng(stream(key, "visits")).permutation(len(time))[: oracle.states]
    visited = played.histories.prefixes(episode[drawn], time[drawn] + 1)
    posteriors = exact_posteriors(task.simulator, visited)
    own = (
        profiles_of(task, posteriors, responses, stream(key, "responses")),
        monte_carlo_values(task.simulator, visited, oracle, stream(key, "oracle")),
    )
    return (
        measured(*heldout, sample_pairs(oracle.states, count, stream(key, "pairs"))),
        measured(*own, sample_pairs(len(visited), count, stream(key, "pairs"))),
    )


def measured(profiles: Profiles, oracle: ActionValues, pairs: np.ndarray) -> Columns:
    rows, inverse = np.unique(pairs, return_inverse=True)
    pairs = inverse.reshape(pairs.shape)
    values = oracle.values[rows]
    return {
        "test_distance": all_distances(profiles.vectors(rows))[pairs[:, 0], pairs[:, 1]],
        "gap": value_gaps(values, pairs),
        "scaled_gap": value_gaps(min_max_scaled(values), pairs),
        "beliefs": len(rows),
        "range": float(np.ptp(values)),
        "iterations": oracle.iterations,
        "residual": oracle.residual,
    }
