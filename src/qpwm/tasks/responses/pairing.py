"""Build the pairs from profiles."""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans

from qpwm.tasks.responses.pairs import HeldoutPairs, TrainingPairs
from qpwm.tasks.responses.profiles import Profiles

_COMPILING_PAYS = 1_000_000  # entries of all vectors


def training_pairs(profiles: Profiles, n_groups: int, key: int) -> TrainingPairs:
    """With fewer distinct profiles than `n_groups`, each is a group."""
    vectors = profiles.vectors()
    if profiles.scalar:  # samples of a continuous state never repeat, and fill the memory once
        classes, sizes = np.arange(len(vectors)), None
    else:
        vectors, classes, sizes = np.unique(
            vectors, axis=0, return_inverse=True, return_counts=True
        )
    k_means = KMeans(min(n_groups, len(vectors)), n_init=10, random_state=key % 2**32)
    groups = np.unique(k_means.fit_predict(vectors, sample_weight=sizes), return_inverse=True)[1]
    return TrainingPairs(classes, all_distances(vectors), groups[classes])


def all_distances(vectors: np.ndarray) -> np.ndarray:
    """L1, in single precision: [n, D] -> [n, n]."""
    if vectors.size > _COMPILING_PAYS:
        from qpwm.tasks.responses.distances import l1_distances

        return l1_distances(np.ascontiguousarray(vectors, np.float32))
    return squareform(pdist(vectors, "cityblock")).astype(np.float32)


def heldout_pairs(profiles: Profiles, count: int, key: int) -> HeldoutPairs:
    """Drawn uniformly, without replacement, from all pairs of two held-out histories."""
    n = len(profiles)
    picks = np.random.default_rng(key).choice(n * (n - 1) // 2, count, replace=False)
    pairs_before = np.arange(n).cumsum() - np.arange(n)  # pairs (i, j) with i < j, listed by j
    second = np.searchsorted(pairs_before, picks, side="right") - 1
    first = picks - pairs_before[second]
    rows = np.stack([first, second], axis=1)
    return HeldoutPairs(rows, pair_distances(profiles, rows))


def pair_distances(profiles: Profiles, rows: np.ndarray) -> np.ndarray:
    """The test metric of pairs [n, 2]."""
    first, second = (profiles.vectors(side) for side in rows.T)
    return np.abs(first - second).sum(axis=1, dtype=float)
