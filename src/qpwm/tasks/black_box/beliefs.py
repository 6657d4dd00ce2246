"""The particle filter of a black box, whose likelihood is unknown.

Each particle is stepped, and weighed by a Gaussian kernel between what it shows and what was seen.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.black_box.simulator import BlackBox
from qpwm.tasks.distributions import Categoricals, comb
from qpwm.tasks.episodes import PackedHistories

KEPT = 100  # particles stored per history
_FAR = 4  # bandwidths, as a root mean square over an observation's entries


@dataclass(frozen=True)
class ParticlePosteriors(Categoricals):
    """Equally likely particles. Their `values` are their cells."""

    particles: np.ndarray  # [H, KEPT, row]
    collapsed: np.ndarray  # [H] whether at some step no particle came near what was seen


def kernel_posteriors(
    box: BlackBox,
    histories: PackedHistories,
    n_particles: int,
    key: int,
    rows: Iterable[int] | None = None,
) -> ParticlePosteriors:
    """All histories share their random numbers, so equal ones get equal beliefs."""
    first = box.reset(key, np.arange(n_particles))
    found = [_filter(box, first, *histories[h], key) for h in rows or range(len(histories))]
    particles, collapsed = map(np.array, zip(*found, strict=True))
    cells = np.array([box.cells(own) for own in particles], np.int32)
    return ParticlePosteriors(cells, np.full(cells.shape, 1 / cells.shape[1]), particles, collapsed)


def _filter(
    box: BlackBox, particles: np.ndarray, observations: list, actions: list[int], key: int
) -> tuple[np.ndarray, bool]:
    n, collapsed = len(particles), False
    weights, offsets = np.ones(n), uniform(stream(key, "comb"), range(len(observations) + 1))
    for time, seen in enumerate(box.standardised(np.array(observations))):
        following = particles
        if time:
            if weights.sum() ** 2 < n / 2 * np.square(weights).sum() or not weights.all():
                particles, weights = particles[comb(weights, n, offsets[time])], np.ones(n)
            taken = np.full(n, actions[time - 1])
            following = box.step(particles, taken, key, np.arange(n), time)[0]
        gaps = np.square((box.standardised(box.seen(following)) - seen) / box.bandwidth).sum(1)
        gaps[box.ended(following)] = np.inf  # a history is that of a running episode
        collapsed |= gaps.min() > _FAR**2 * len(seen)
        if gaps.min() < np.inf:
            particles, weights = (
                following,
                weights / weights.max() * np.exp((gaps.min() - gaps) / 2),
            )
    return particles[comb(weights, min(n, KEPT), offsets[-1])], bool(collapsed)
