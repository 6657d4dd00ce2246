"""Build the pairs from profiles."""

import numpy as np
from sklearn.cluster import KMeans

from qpwm.responses.pairs import HeldoutPairs, TrainingPairs
from qpwm.responses.profiles import Profiles


def training_pairs(profiles: Profiles, n_groups: int, key: int) -> TrainingPairs:
    """With fewer distinct profiles than `n_groups`, each is a group."""
    vectors, first, classes, sizes = np.unique(
        profiles.vectors(), axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    k_means = KMeans(min(n_groups, len(vectors)), n_init=10, random_state=key % 2**32)
    labels = k_means.fit_predict(vectors, sample_weight=sizes)
    groups = np.unique(labels, return_inverse=True)[1]
    return TrainingPairs(classes, profiles.distances(first).astype(np.float32), groups[classes])


def heldout_pairs(profiles: Profiles, count: int, key: int) -> HeldoutPairs:
    """Drawn uniformly, without replacement, from all pairs of two held-out histories."""
    n = len(profiles)
    picks = np.random.default_rng(key).choice(n * (n - 1) // 2, count, replace=False)
    pairs_before = np.arange(n).cumsum() - np.arange(n)  # pairs (i, j) with i < j, listed by j
    second = np.searchsorted(pairs_before, picks, side="right") - 1
    first = picks - pairs_before[second]
    distances = np.abs(profiles.vectors(first) - profiles.vectors(second)).sum(axis=1)
    return HeldoutPairs(np.stack([first, second], axis=1), distances)
