"""Pairs of histories and their test distances, for training and for IQD."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

FEW_CLASSES = 10_000  # training keeps a matrix of distances for so many at most: 400 MB
MAX_CLASSES = 50_000  # of a matrix that stored histories or a control cannot do without: 10 GB


@dataclass(frozen=True)
class TrainingPairs:
    """The test distances between training histories, and the groups that pairs are drawn from.

    Histories with the same profile form a class, so one small matrix holds every distance. Where
    the classes are many, each history is a class, and distances are computed from the profiles.
    """

    classes: np.ndarray  # [H] -> C
    distances: np.ndarray  # [C, C], or [0, 0] for no matrix
    groups: np.ndarray  # [H] the k-means group, numbered without gaps
    rooted: ClassVar[bool] = False  # not a field, which would change every checkpoint's fingerprint

    @property
    def has_matrix(self) -> bool:
        """Whether the distances are held as a matrix, and need not be computed for each batch."""
        return bool(self.distances.size)


class RootedPairs(TrainingPairs):
    """Pairs with no matrix, whose distances are the square roots of the profiles' distances."""

    rooted = True


@dataclass(frozen=True)
class HeldoutPairs:
    """The pairs of held-out histories on which IQD is measured, with their test distances."""

    rows: np.ndarray  # [pairs, 2] into the held-out histories
    distances: np.ndarray  # [pairs]


def equal_shares(groups: np.ndarray) -> np.ndarray:
    """Give each history's chance to be drawn by `StratifiedSampler`, from each one's group."""
    sizes = np.bincount(groups)
    return 1 / (len(sizes) * sizes[groups])


class StratifiedSampler:
    """Draws histories equally from every group. The groups that fill a remainder are random."""

    def __init__(self, groups: np.ndarray) -> None:
        self._members = np.argsort(groups, kind="stable")
        self._sizes = np.bincount(groups)
        self._starts = self._sizes.cumsum() - self._sizes

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the row numbers of `count` histories, going round the groups in a random order."""
        groups = np.resize(rng.permutation(len(self._sizes)), count)
        return self._members[self._starts[groups] + rng.integers(self._sizes[groups])]
