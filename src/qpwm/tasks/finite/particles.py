"""The particle filter of appendix D, on tables: transition-prior proposals, log weights.

Particles start on even quantiles of the prior, so that no rare start is missed. Images are compared
by a VAE's means, so that a frame has one code.
"""

from typing import NamedTuple

import numba
import numpy as np

from qpwm.errors import QpwmError
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.finite.simulator import Tabular

CODE_SIGMA = 0.1  # of the Gaussian likelihood on VAE codes
_NEGLIGIBLE = 1e-6  # a state with less posterior mass is left out


def log_likelihoods(tables: Tabular, codes: np.ndarray | None = None) -> np.ndarray:
    """Give log p(observation | state) as [O, S], for the particle filter's weights.

    It is exact without `codes`. With them [O, 32] it is a Gaussian in the distance between two
    frames' codes, up to a constant.
    """
    if codes is None:
        between_frames = np.where(np.eye(len(tables.observations)), 0, -np.inf)
    else:
        square_distances = np.stack([np.square(codes - code).sum(1) for code in codes])
        between_frames = -square_distances / (2 * CODE_SIGMA**2)
    with np.errstate(divide="ignore"):
        terms = between_frames[:, tables.emission.values] + np.log(tables.emission.probabilities)
    # A history is that of a running episode.
    return np.where(tables.terminal, -np.inf, np.logaddexp.reduce(terms, axis=2))


def particle_posteriors(
    tables: Tabular, histories: PackedHistories, likelihoods: np.ndarray, n_particles: int, key: int
) -> Categoricals:
    """Run a particle filter on each history, and give its posterior over states.

    `likelihoods` are those of `log_likelihoods`. It raises `QpwmError` if a history loses every
    particle.
    """
    start, transition = tables.start.cumulative(), tables.transition.cumulative()
    rows, collapsed = [], []
    for h in range(len(histories)):
        steps = slice(*histories.offsets[h : h + 2])
        seen, actions = histories.observations[steps], histories.actions[steps]
        rng = np.random.default_rng(key)  # the same for all, so equal histories get equal beliefs
        mass = _filter(start, transition, likelihoods, seen, actions, n_particles, rng)
        kept = np.flatnonzero(mass > _NEGLIGIBLE)
        rows.append(dict(zip(kept.tolist(), mass[kept] / mass[kept].sum(), strict=True)))
        if len(kept) == 0:
            collapsed.append(h)
    if collapsed:
        raise QpwmError(
            f"The particle filter lost every particle on {len(collapsed)} histories, such as "
            f"{collapsed[:5]}. Raise beliefs.particles above {n_particles}."
        )
    return Categoricals.of(rows)


class Agreement(NamedTuple):
    """How far a particle filter's posteriors lie from the exact ones."""

    mean_total_variation: float
    worst_total_variation: float
    collapses: int  # histories whose particles miss the exact posterior's states altogether

    def __str__(self) -> str:
        return (
            f"Total variation from the exact filter: mean {self.mean_total_variation:.4f}, "
            f"worst {self.worst_total_variation:.4f}. Collapses: {self.collapses}."
        )


def agreement(approximate: Categoricals, exact: Categoricals) -> Agreement:
    """Compare each history's approximate posterior with its exact one, by total variation."""
    overlap = np.array([_shared_mass(approximate.row(h), exact.row(h)) for h in range(len(exact))])
    gaps = (1 - overlap).clip(0)
    return Agreement(float(gaps.mean()), float(gaps.max()), int((overlap == 0).sum()))


def _shared_mass(first: dict[int, float], second: dict[int, float]) -> float:
    """Give the probability that two distributions have in common: 1 minus their total variation."""
    return sum(min(chance, second.get(state, 0)) for state, chance in first.items())


@numba.njit(nogil=True)
def _filter(
    start: tuple[np.ndarray, np.ndarray],
    transition: tuple[np.ndarray, np.ndarray],
    likelihoods: np.ndarray,
    observations: np.ndarray,
    actions: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Filter one history with `n` particles, and give its posterior mass on every state.

    That is all zeros if no particle survives. `start` and `transition` are values with their
    cumulative chances.
    """
    (start_states, start_cdf), (successors, successor_cdf) = start, transition
    mass = np.zeros(likelihoods.shape[1])
    n_actions = len(successors) // len(mass)
    particles = _systematic_resample(start_states[0], start_cdf[0], n, rng.random())
    log_weights, weights = np.zeros(n), np.ones(n)
    for t in range(len(observations)):
        if weights.sum() ** 2 < n / 2 * (weights * weights).sum():  # the effective sample size
            particles = _systematic_resample(particles, weights.cumsum(), n, rng.random())
            log_weights[:] = 0
        for i in range(n):
            if t > 0:
                row, column = particles[i] * n_actions + actions[t], 0
                if successor_cdf[row, 0] < 1:
                    column = int(np.searchsorted(successor_cdf[row], rng.random(), side="right"))
                particles[i] = successors[row, column]
            log_weights[i] += likelihoods[observations[t], particles[i]]
        best = log_weights.max()
        if best == -np.inf:
            return mass
        for i in range(n):
            weights[i] = np.exp(log_weights[i] - best)
    total = weights.sum()
    for i in range(n):
        mass[particles[i]] += weights[i] / total
    return mass


@numba.njit(nogil=True)
def _systematic_resample(
    values: np.ndarray, cumulative: np.ndarray, n: int, offset: float
) -> np.ndarray:
    """Draw `n` of the values, at evenly spaced quantiles of their cumulative weights."""
    drawn, j = np.empty(n, values.dtype), 0
    for i in range(n):
        while j < len(values) - 1 and cumulative[j] <= (i + offset) / n * cumulative[-1]:
            j += 1
        drawn[i] = values[j]
    return drawn
