"""Responses of a `Continuous`: samples of a scalar return, forked from the posterior."""

from collections.abc import Callable

import numpy as np

from qpwm.streams import normal, stream, uniform
from qpwm.tasks.continuous.beliefs import ParameterPosteriors
from qpwm.tasks.continuous.simulator import Continuous, ReturnTests
from qpwm.tasks.responses.profiles import RETURN_LEVELS, by_chunk


def build_returns(
    system: Continuous,
    tests: ReturnTests,
    posteriors: ParameterPosteriors,
    rollouts: int,
    key: int,
    write: Callable[[slice, np.ndarray], None],
    threads: int = 1,
) -> int:
    """Roll the tests out from each posterior, and return the number of simulator steps taken.

    `write` is given the sorted returns [H, T, R], chunk by chunk.
    """
    dynamics, (n_tests, longest) = system.dynamics, tests.actions.shape
    # All histories share these draws, so equal beliefs respond equally.
    fork = np.sort(uniform(stream(key, "fork"), *np.ogrid[:n_tests, :rollouts]), axis=1)
    axes = np.ogrid[:n_tests, :longest, : len(dynamics.noise), :rollouts]
    noise = (dynamics.noise[:, None] * normal(stream(key, "noise"), *axes)).astype(np.float32)
    probed = tests.probed
    (_, cumulative), parameters = posteriors.cumulative(), system.parameters.astype(np.float32)

    def build_chunk(chunk: slice) -> int:
        """Roll out and write one chunk of histories, and return the steps taken."""
        rows = range(chunk.start, chunk.stop)
        returns, steps = np.empty((len(rows), n_tests, rollouts), np.uint16), 0
        for out, h in zip(returns, rows, strict=True):
            drawn = np.searchsorted(cumulative[h], fork, "right")
            forked = parameters[posteriors.values[h]].take(drawn)
            forked[probed] = tests.parameters[probed, None]
            outcomes, taken = dynamics.roll_out(posteriors.visible[h], forked, tests, noise)
            out[:] = np.rint(np.sort(outcomes, axis=1) * RETURN_LEVELS)
            steps += taken
        write(chunk, returns)
        return steps

    return by_chunk(build_chunk, len(posteriors), threads)
