"""Responses to ordinary action-observation tests: exact on tables, and by rollout otherwise."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import ndtr

from qpwm.beliefs.live import ParticlePosteriors
from qpwm.responses.profiles import RETURN_LEVELS, by_chunk
from qpwm.simulation.live import Live
from qpwm.simulation.pomdp import as_matrix, transitions_of
from qpwm.simulation.sequences import N_OUTCOMES, CodedWalks, Walks
from qpwm.simulation.streams import normal, stream, uniform
from qpwm.simulation.tables import Tables


def coded_responses(tables: Tables, tests: CodedWalks) -> Iterator[np.ndarray]:
    """For each test, P(Y | s) as [S, K + 1]. The last column, "nothing seen", is 0."""
    transitions = transitions_of(tables)
    emission, one_hot = as_matrix(tables.emission, len(tables.observations)), np.eye(N_OUTCOMES)
    for t, length in enumerate(tests.lengths):
        later = np.tile(one_hot[0], (tables.n_states, 1))  # the sum of the codes still to come
        for step in reversed(range(length)):
            *codes, after_end = tests.codes[t, step]
            chances = emission @ one_hot[codes]
            on_arrival = sum(chances[:, [k]] * np.roll(later, k, axis=1) for k in set(codes))
            running = transitions[tests.actions[t, step]] @ on_arrival
            later = np.where(tables.terminal[:, None], np.roll(later, after_end, axis=1), running)
        yield np.pad(later[tests.probes[tests.probe_numbers[t]]], ((0, 0), (0, 1)))


def build_projections(
    live: Live,
    tests: Walks,
    posteriors: ParticlePosteriors,
    rollouts: int,
    key: int,
    write: Callable[[slice, np.ndarray], None],
) -> int:
    """Hand `write` the sorted outcomes [H, T, R], chunk by chunk; return the steps taken.

    An outcome is a fixed random projection of the standardised observations and of whether the
    episode has ended, put into [0, 1] by the normal distribution function.
    """
    (n_tests, longest), size = tests.actions.shape, live.observations.shape[1] + 1
    directions = normal(stream(0, "projections"), *np.ogrid[:n_tests, :longest, :size])
    directions[np.arange(longest) >= tests.lengths[:, None]] = 0
    directions /= np.linalg.norm(directions, axis=(1, 2), keepdims=True)
    test, rollout = np.divmod(np.arange(n_tests * rollouts), rollouts)
    forks = (rollout + uniform(stream(key, "fork"), test)) / rollouts

    def respond(particles: np.ndarray) -> tuple[np.ndarray, int]:
        states = particles[(forks * len(particles)).astype(int)]
        states = live.stepper.probed(states, tests.probe_numbers[test])
        total, steps = np.zeros(len(states)), 0
        for step in range(longest):
            on = np.flatnonzero((step < tests.lengths[test]) & ~live.ended(states))
            states[on] = live.advance(states[on], tests.actions[test[on], step], key, on, step)[0]
            shown = np.column_stack([live.standardised(live.seen(states)), live.ended(states)])
            total, steps = total + (shown * directions[test, step]).sum(1), steps + len(on)
        return np.rint(np.sort(ndtr(total).reshape(n_tests, -1)) * RETURN_LEVELS), steps

    def build(chunk: slice) -> int:
        outcomes, steps = zip(*map(respond, posteriors.particles[chunk]), strict=True)
        write(chunk, np.array(outcomes, np.uint16))
        return sum(steps)

    return by_chunk(build, len(posteriors), threads=1)  # there is one environment
