"""Appendix D: how far the test metric can be trusted, and how well any latent could match it."""

import numpy as np

from qpwm.analysis.association import pearson
from qpwm.analysis.distortion import iqd
from qpwm.beliefs.particles import log_likelihoods, particle_posteriors
from qpwm.responses.building import profiles_of
from qpwm.responses.pairing import all_distances, pair_distances
from qpwm.responses.pairs import HeldoutPairs
from qpwm.responses.profiles import Profiles
from qpwm.settings import ResponseSettings
from qpwm.simulation.episodes import Histories
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals, Tables
from qpwm.simulation.task import Task

_ITERATIONS, _TOLERANCE = 300, 1e-5  # the latter on the relative fall in stress


def replication(
    task: Task,
    histories: Histories,
    stored: tuple[Categoricals, HeldoutPairs],
    codes: np.ndarray | None,
    particles: int,
    build: ResponseSettings,
    key: int,
) -> tuple[float, float]:
    """Run the particle filter and the rollouts afresh: r with the stored metric, and `mean_kl`."""
    tables = task.simulator
    assert isinstance(tables, Tables)
    likelihoods, (posteriors, pairs) = log_likelihoods(tables, codes), stored
    fresh = particle_posteriors(tables, histories, likelihoods, particles, stream(key, "particles"))
    distances = pair_distances(
        profiles_of(task, fresh, build, stream(key, "responses")), pairs.rows
    )
    return float(pearson(distances, pairs.distances)), mean_kl(fresh, posteriors)


def mean_kl(approximate: Categoricals, exact: Categoricals) -> float:
    """KL(approximate || exact) in nats. It is infinite if mass lies where the exact has none."""
    total = 0.0
    for h in range(len(exact)):
        truth = exact.row(h)
        for state, p in approximate.row(h).items():
            total += p * np.log(p / truth[state]) if state in truth else np.inf
    return max(0.0, float(total) / len(exact))


def smacof(
    distances: np.ndarray, counts: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, float]:
    """Improve an embedding in which point i stands for `counts[i]` equal ones; and its raw stress.

    These are SMACOF's steps on the full matrix with its repeats, at the cost of the distinct rows.
    """
    before = np.inf
    for _ in range(_ITERATIONS):
        gram = points @ points.T
        fitted = np.sqrt((gram.diagonal() + gram.diagonal()[:, None] - 2 * gram).clip(0))
        stress = float(counts @ np.square(fitted - distances) @ counts) / 2
        if stress >= before * (1 - _TOLERANCE):
            break
        pull = np.divide(distances, fitted, np.zeros_like(fitted), where=fitted > 0) * counts
        points, before = (
            (pull.sum(1, keepdims=True) * points - pull @ points) / counts.sum(),
            stress,
        )
    return points, stress


def smacof_stress(
    profiles: Profiles, pairs: HeldoutPairs, dimensions: int, restarts: int, key: int
) -> float:
    """The best fit to all these histories' distances, scored on the pairs as a model's IQD is."""
    vectors, classes, counts = np.unique(
        profiles.vectors(), axis=0, return_inverse=True, return_counts=True
    )
    distances, rng = all_distances(vectors).astype(float), np.random.default_rng(key)
    starts = (rng.normal(size=(len(vectors), dimensions)) for _ in range(restarts))
    points, _ = min((smacof(distances, counts, x) for x in starts), key=lambda fit: fit[1])
    first, second = points[classes[pairs.rows.T]]
    return iqd(np.linalg.norm(first - second, axis=1), pairs.distances).value
