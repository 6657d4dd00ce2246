"""Monte Carlo responses: fork from the posterior, probe, continue, record the outcome.

Nothing here is given a history or the state that produced it: only its posterior.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.finite.tests import UNSEEN, TestFamily
from qpwm.tasks.responses.profiles import by_chunk
from qpwm.tasks.task import REACTIVE

_index: Any = numba.uint64  # an unsigned index spares numba's check for negative ones


class Draws(NamedTuple):
    """The rollouts' random numbers. All histories share them, so equal beliefs respond equally."""

    fork: np.ndarray  # [T, R], rising, so that one pass over a posterior serves all rollouts
    emission: np.ndarray  # [T, R, L]
    transition: np.ndarray  # [T, R, L]


def draws_for(tests: TestFamily, rollouts: int, key: int) -> Draws:
    """Draw the random numbers for so many rollouts of each test."""
    n_tests, longest = tests.actions.shape
    test, rollout, step = np.ogrid[:n_tests, :rollouts, :longest]
    return Draws(
        np.sort(uniform(stream(key, "fork"), test, rollout)[..., 0]),
        uniform(stream(key, "emission"), test, rollout, step),
        uniform(stream(key, "transition"), test, rollout, step),
    )


def build_responses(
    tables: Tabular,
    tests: TestFamily,
    posteriors: Categoricals,
    draws: Draws,
    write: Callable[[slice, np.ndarray], None],
    threads: int = 1,
) -> int:
    """Roll the tests out from each posterior, and return the number of simulator steps taken.

    `write` is given the outcome frequencies [H, T, K + 1], chunk by chunk. The last column is
    "nothing seen". Each thread holds one chunk, so memory does not grow with H.
    """
    transition, emission = tables.transition.cumulative(), tables.emission.cumulative()
    states, weights = posteriors.cumulative()

    def build_chunk(rows: slice) -> int:
        """Roll out and write one chunk of histories, and return the steps taken."""
        counts = np.zeros((len(states[rows]), len(tests.lengths), tests.n_outcomes + 1), np.int32)
        steps = _roll_out(
            (states[rows], weights[rows]),
            transition,
            emission,
            tables.terminal,
            (tests.probes, tests.outcomes, tests.actions, tests.heuristics, tests.lengths),
            draws,
            counts,
        )
        write(rows, (counts / draws.fork.shape[1]).astype(np.float32))
        return steps

    return by_chunk(build_chunk, len(posteriors), threads)


@numba.njit(inline="always")
def _draw(values: np.ndarray, cumulative: np.ndarray, row: int, u: float) -> int:
    """Draw a value from one row of a table of distributions, by the uniform number `u`."""
    column = _index(0)
    for i in range(cumulative.shape[1] - 1):  # no branch to mispredict; no work if deterministic
        column += _index(cumulative[row, i] <= u)
    return _index(values[row, column])


@numba.njit(nogil=True)
def _roll_out(
    posteriors: tuple[np.ndarray, np.ndarray],
    transition: tuple[np.ndarray, np.ndarray],
    emission: tuple[np.ndarray, np.ndarray],
    terminal: np.ndarray,
    tests: tuple[np.ndarray, ...],
    draws: Draws,
    counts: np.ndarray,
) -> int:
    """Run every rollout of every test from each posterior, and return the steps taken.

    Outcomes are tallied in `counts` [H, T, K + 1]. The first three arguments are values with their
    cumulative chances.
    """
    forks, fork_cdf = posteriors
    successors, successor_cdf = transition
    frames, frame_cdf = emission
    probes, outcomes, actions, heuristics, lengths = tests
    fork_u, emission_u, transition_u = draws
    n_actions = _index(len(successors) // len(terminal))
    nothing_seen = counts.shape[2] - 1
    steps = _index(0)
    for t in range(len(lengths)):
        probe, outcome_of, moves, length = probes[t], outcomes[t], actions[t], lengths[t]
        stops = (outcome_of != UNSEEN) | terminal
        column_of = np.where(outcome_of == UNSEEN, nothing_seen, outcome_of)
        for h in range(len(counts)):
            tally, column = counts[h, t], _index(0)
            for r in range(fork_u.shape[1]):
                while fork_cdf[h, column] <= fork_u[t, r]:
                    column += _index(1)
                state = _index(probe[_index(forks[h, column])])
                step = _index(0)
                while step < _index(length) and not stops[state]:
                    action = moves[step]
                    if action == REACTIVE:
                        frame = _draw(frames, frame_cdf, state, emission_u[t, r, step])
                        action = heuristics[t, frame]
                    row = state * n_actions + _index(action)
                    state = _draw(successors, successor_cdf, row, transition_u[t, r, step])
                    step += _index(1)
                tally[_index(column_of[state])] += 1
                steps += step
    return steps
