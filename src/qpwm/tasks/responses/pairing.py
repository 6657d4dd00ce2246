"""Build pairs of histories, with their test distances, from the histories' response profiles.

A matrix grows with the square of the histories. So with many classes, k-means is fitted to a sample
and distances are left to each batch. On CartPole the groups agree with those of a full fit, to an
adjusted Rand index of .96.
"""

from dataclasses import replace
from warnings import catch_warnings

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from qpwm.errors import QpwmError
from qpwm.tasks.responses.pairs import FEW_CLASSES, MAX_CLASSES, HeldoutPairs, TrainingPairs
from qpwm.tasks.responses.profiles import Profiles, chunked

_COMPILING_PAYS = 1_000_000  # entries of all vectors
_FITTED, _BANDS = 4000, 4  # of many classes: the histories, and means per test, that k-means sees


def training_pairs(
    profiles: Profiles, n_groups: int, key: int, most_classes: int | None = None
) -> TrainingPairs:
    """Sort the training histories into classes and k-means groups, and find the classes' distances.

    The matrix of distances is made for up to `most_classes`: by default a few, and none for scalar
    returns. With fewer distinct profiles than `n_groups`, each is a group.
    """
    if most_classes is None:
        most_classes = 0 if profiles.scalar else FEW_CLASSES
    if not profiles.scalar:
        vectors, classes, sizes = np.unique(
            profiles.vectors(), axis=0, return_inverse=True, return_counts=True
        )
        if len(vectors) <= most_classes:
            return _pairs_with_matrix(vectors, classes, sizes, n_groups, key)
    elif len(profiles) <= most_classes:  # samples of a continuous state never repeat
        return _pairs_with_matrix(profiles.vectors(), np.arange(len(profiles)), None, n_groups, key)
    return _pairs_without_matrix(profiles, n_groups, key)


def _pairs_without_matrix(profiles: Profiles, n_groups: int, key: int) -> TrainingPairs:
    """Make each history a class, and group them all by a k-means that is fitted to a sample."""
    classes = np.arange(len(profiles))
    fitted = np.random.default_rng(key).permutation(classes)[:_FITTED]
    sample = [_short_vectors(profiles, fitted[rows]) for rows in chunked(len(fitted))]
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # as with a matrix
        k_means = _k_means(n_groups, len(fitted), key).fit(np.concatenate(sample))
    labels = [k_means.predict(_short_vectors(profiles, rows)) for rows in chunked(len(classes))]
    groups = np.unique(np.concatenate(labels), return_inverse=True)[1]
    return TrainingPairs(classes, np.zeros((0, 0), np.float32), groups)


def _pairs_with_matrix(
    vectors: np.ndarray, classes: np.ndarray, sizes: np.ndarray | None, n_groups: int, key: int
) -> TrainingPairs:
    """Group the classes' vectors by k-means, weighted by `sizes`, and find all their distances."""
    # It warns if some of the vectors differ by rounding alone, and then makes fewer groups.
    with catch_warnings(action="ignore", category=ConvergenceWarning):
        labels = _k_means(n_groups, len(vectors), key).fit_predict(vectors, sample_weight=sizes)
    groups = np.unique(labels, return_inverse=True)[1]
    return TrainingPairs(classes, all_distances(vectors), groups[classes])


def _k_means(n_groups: int, n_vectors: int, key: int) -> KMeans:
    """Make a seeded k-means, with no more groups than there are vectors to fit."""
    return KMeans(min(n_groups, n_vectors), n_init=10, random_state=key % 2**32)


def _short_vectors(profiles: Profiles, rows: np.ndarray) -> np.ndarray:
    """Give these histories' vectors for k-means, with each test's returns cut to a few bands."""
    vectors = profiles.vectors(rows)
    if not profiles.scalar:
        return vectors
    returns = vectors.reshape(len(rows), *profiles.responses.shape[1:])
    bands = np.array_split(returns, min(_BANDS, returns.shape[2]), axis=2)
    return np.hstack([np.einsum("htr->ht", band) / band.shape[2] ** 0.5 for band in bands])


def with_matrix(pairs: TrainingPairs, profiles: Profiles, needed_by: str) -> TrainingPairs:
    """Give these pairs with their whole matrix of distances, computing it if they have none.

    `needed_by` names what needs it, for the refusal of too large a matrix.
    """
    if pairs.has_matrix:
        return pairs
    check_matrix(len(profiles), needed_by)
    from qpwm.tasks.responses.distances import distances_to

    return replace(pairs, distances=distances_to(profiles, pairs.classes))


def check_matrix(n_histories: int, needed_by: str) -> None:
    """Refuse a matrix of distances for too many histories, naming what it is `needed_by`."""
    if n_histories > MAX_CLASSES:
        raise QpwmError(
            f"{needed_by} holds a distance for every two histories, so it takes at most "
            f"{MAX_CLASSES:,} of them, not {n_histories:,}. Lower histories.train."
        )


def all_distances(vectors: np.ndarray) -> np.ndarray:
    """Give the L1 distance between every two of the vectors [n, D], in single precision."""
    if vectors.size > _COMPILING_PAYS:
        from qpwm.tasks.responses.distances import l1_distances

        return l1_distances(np.ascontiguousarray(vectors, np.float32))
    return squareform(pdist(vectors, "cityblock")).astype(np.float32)


def heldout_pairs(profiles: Profiles, count: int, key: int) -> HeldoutPairs:
    """Draw distinct pairs of held-out histories uniformly, and give their test distances."""
    n = len(profiles)
    picks = np.random.default_rng(key).choice(n * (n - 1) // 2, count, replace=False)
    pairs_before = np.arange(n).cumsum() - np.arange(n)  # pairs (i, j) with i < j, listed by j
    second = np.searchsorted(pairs_before, picks, side="right") - 1
    first = picks - pairs_before[second]
    rows = np.stack([first, second], axis=1)
    return HeldoutPairs(rows, pair_distances(profiles, rows))


def pair_distances(profiles: Profiles, rows: np.ndarray) -> np.ndarray:
    """Give the test distance of each pair of histories in `rows` [n, 2]."""
    first, second = (profiles.vectors(side) for side in rows.T)
    return np.abs(first - second).sum(axis=1, dtype=float)
