"""How few selected tests match the hand-made hundred, on beliefs that the selection never saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qpwm.analysis.calibration import PRIMARY, miss_rate, value_gaps
from qpwm.analysis.families import distances_by_test, greedy_order
from qpwm.analysis.oracle import belief_values
from qpwm.beliefs.exact import BeliefGraph
from qpwm.responses.exact import state_responses
from qpwm.simulation.pomdp import as_matrix
from qpwm.simulation.sequences import coded, walks
from qpwm.simulation.tables import Tables
from qpwm.simulation.task import Task, TestFamily

ORDINARY, STEPS = 400, 7  # the generated tests, and the longest, which is the hand-made ones' too
LARGEST, HALVINGS = 20, 50
ALL = "all"  # as the pool and the choice of the paper's own family


def family_misses(task: Task, key: int) -> Iterator[dict[str, Any]]:
    """A row for each halving of the beliefs, pool, way of choosing and size of family."""
    tables = task.simulator
    assert isinstance(tables, Tables) and isinstance(task.tests, TestFamily)
    oracle = belief_values(graph := BeliefGraph(tables))
    beliefs = as_matrix(graph.distributions(), tables.n_states)
    pairs = np.column_stack(np.triu_indices(len(oracle.values), 1))
    gaps, no_probe = value_gaps(oracle.values, pairs), np.arange(tables.n_states)[None]
    generated = coded(
        walks(tables.n_actions, 1, STEPS, ORDINARY), no_probe, len(tables.observations)
    )
    hand_made, ordinary = (
        distances_by_test((beliefs @ own for own in state_responses(tables, tests)), pairs)
        for tests in (task.tests, generated)
    )
    pools = {"hand-made": hand_made, "ordinary": ordinary}
    pools["both"] = np.concatenate([hand_made, ordinary])

    rng = np.random.default_rng(key)
    for halving in range(HALVINGS):
        side = (rng.permutation(len(oracle.values)) % 2 == 0)[pairs]
        seen, heldout = side.all(1), ~side.any(1)
        families = [(ALL, ALL, hand_made)]
        for name, pool in pools.items():
            chosen = greedy_order(pool[:, seen], gaps[seen] > PRIMARY[1], LARGEST, PRIMARY[0])[0]
            orders = {"selected": chosen, "random": rng.permutation(len(pool)).tolist()}
            for how, order in orders.items():
                families += [(name, how, pool[order[: size + 1]]) for size in range(LARGEST)]
        for name, how, family in families:
            misses = miss_rate(family[:, heldout].mean(0), gaps[heldout], *PRIMARY)
            yield {
                **{"halving": halving, "pool": name, "choice": how, "tests": len(family)},
                **{"miss_rate": misses.rate, "close": misses.close, "pairs": heldout.sum()},
            }
