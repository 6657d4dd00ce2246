"""Exact responses of a finite task: the posterior times each state's response."""

from collections.abc import Callable, Iterator

import numpy as np

from qpwm.responses.profiles import CHUNK
from qpwm.responses.sequences import coded_responses
from qpwm.simulation.pomdp import as_matrix
from qpwm.simulation.sequences import CodedWalks
from qpwm.simulation.tables import Categoricals, Tables
from qpwm.simulation.task import REACTIVE, UNSEEN, TestFamily


def build_exact_responses(
    tables: Tables,
    tests: TestFamily | CodedWalks,
    posteriors: Categoricals,
    write: Callable[[slice, np.ndarray], None],
) -> None:
    """The integral of Definition 1, handed to `write` chunk by chunk."""
    responses = np.stack(list(state_responses(tables, tests)), axis=1)
    for start in range(0, len(posteriors), CHUNK):
        rows = slice(start, start + CHUNK)
        beliefs = as_matrix(posteriors.take(rows), tables.n_states)
        write(
            rows,
            (beliefs @ responses.reshape(tables.n_states, -1)).reshape(-1, *responses.shape[1:]),
        )


def state_responses(tables: Tables, tests: TestFamily | CodedWalks) -> Iterator[np.ndarray]:
    """For each test, P(Y | s) as [S, K + 1]; the last column is "nothing seen"."""
    if isinstance(tests, CodedWalks):
        return coded_responses(tables, tests)
    return (_response(tables, tests, t) for t in range(len(tests.lengths)))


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
