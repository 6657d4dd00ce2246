"""A black box's responses to ordinary action-observation tests, by rollout."""

from collections.abc import Callable

import numpy as np

from qpwm.streams import normal, stream, uniform
from qpwm.tasks.black_box.beliefs import ParticlePosteriors
from qpwm.tasks.black_box.simulator import BlackBox
from qpwm.tasks.responses.profiles import RETURN_LEVELS, by_chunk
from qpwm.tasks.walks import Walks


def build_projections(
    box: BlackBox,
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
    from scipy.special import ndtr  # training needs no scipy

    (n_tests, longest), size = tests.actions.shape, box.observations.shape[1] + 1
    directions = normal(stream(0, "projections"), *np.ogrid[:n_tests, :longest, :size])
    directions[np.arange(longest) >= tests.lengths[:, None]] = 0
    directions /= np.linalg.norm(directions, axis=(1, 2), keepdims=True)
    test, rollout = np.divmod(np.arange(n_tests * rollouts), rollouts)
    forks = (rollout + uniform(stream(key, "fork"), test)) / rollouts

    def respond(particles: np.ndarray) -> tuple[np.ndarray, int]:
        states = particles[(forks * len(particles)).astype(int)]
        states = box.stepper.probed(states, tests.probe_numbers[test])
        total, steps = np.zeros(len(states)), 0
        for step in range(longest):
            on = np.flatnonzero((step < tests.lengths[test]) & ~box.ended(states))
            states[on] = box.step(states[on], tests.actions[test[on], step], key, on, step)[0]
            shown = np.column_stack([box.standardised(box.seen(states)), box.ended(states)])
            total, steps = total + (shown * directions[test, step]).sum(1), steps + len(on)
        return np.rint(np.sort(ndtr(total).reshape(n_tests, -1)) * RETURN_LEVELS), steps

    def build(chunk: slice) -> int:
        outcomes, steps = zip(*map(respond, posteriors.particles[chunk]), strict=True)
        write(chunk, np.array(outcomes, np.uint16))
        return sum(steps)

    return by_chunk(build, len(posteriors), threads=1)  # there is one environment
