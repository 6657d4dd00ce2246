"""Exact responses of a finite task: the posterior times each state's response."""

from collections.abc import Callable

import numpy as np

from qpwm.responses.profiles import CHUNK
from qpwm.simulation.tables import Categoricals, Tables
from qpwm.simulation.task import REACTIVE, UNSEEN, TestFamily


def build_exact_responses(
    tables: Tables,
    tests: TestFamily,
    posteriors: Categoricals,
    write: Callable[[slice, np.ndarray], None],
) -> None:
    """The integral of Definition 1, handed to `write` chunk by chunk."""
    responses = state_responses(tables, tests)
    for start in range(0, len(posteriors), CHUNK):
        rows = slice(start, start + CHUNK)
        write(rows, posteriors.take(rows).expect(responses))


def state_responses(tables: Tables, tests: TestFamily) -> np.ndarray:
    """P(Y | s, test) as [S, T, K + 1]; the last column is "nothing seen"."""
    return np.stack([_response(tables, tests, t) for t in range(len(tests.lengths))], axis=1)


def _response(tables: Tables, tests: TestFamily, test: int) -> np.ndarray:
    outcomes = tests.outcomes[test]
    stops = (outcomes != UNSEEN) | tables.terminal
    at_stop = np.eye(tests.n_outcomes + 1)[np.where(outcomes == UNSEEN, tests.n_outcomes, outcomes)]
    reactive = tables.emission.expect(np.eye(tables.n_actions)[tests.heuristics[test]])

    response = at_stop
    for action in tests.actions[test, : tests.lengths[test]][::-1]:
        following = tables.after_step(response)
        if action == REACTIVE:
            response = np.einsum("sa,sak->sk", reactive, following)
        else:
            response = following[:, action]
        response = np.where(stops[:, None], at_stop, response)
    return response[tests.probes[test]]
