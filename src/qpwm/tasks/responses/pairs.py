"""Pairs of histories and their test distances, for training and for IQD."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

FEW_CLASSES = 10_000  # training keeps a matrix of distances for so many at most: 400 MB
MAX_CLASSES = 50_000  # of a matrix that an export or a control cannot do without: 10 GB


@dataclass(frozen=True)
class TrainingPairs:
    """Histories with the same profile form a class, so one small matrix holds every distance.

    Where the classes are many, each history is one, and distances are computed from the profiles.
    """

    classes: np.ndarray  # [H] -> C
    distances: np.ndarray  # [C, C], or [0, 0] for no matrix
    groups: np.ndarray  # [H] the k-means group, numbered without gaps
    rooted: ClassVar[bool] = False  # not a field, which would change every checkpoint's fingerprint

    @property
    def has_matrix(self) -> bool:
        return bool(self.distances.size)


class RootedPairs(TrainingPairs):
    """With no matrix: each distance is the square root of the profiles' own."""

    rooted = True


@dataclass(frozen=True)
class HeldoutPairs:
    rows: np.ndarray  # [pairs, 2] into the held-out histories
    distances: np.ndarray  # [pairs]


def equal_shares(groups: np.ndarray) -> np.ndarray:
    """Each member's share when every group has the same: its chance under `StratifiedSampler`."""
    sizes = np.bincount(groups)
    return 1 / (len(sizes) * sizes[groups])


class StratifiedSampler:
    """Draws equally from every group; the groups that fill an uneven remainder are random."""

    def __init__(self, groups: np.ndarray) -> None:
        self._members = np.argsort(groups, kind="stable")
        self._sizes = np.bincount(groups)
        self._starts = self._sizes.cumsum() - self._sizes

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        groups = np.resize(rng.permutation(len(self._sizes)), count)
        return self._members[self._starts[groups] + rng.integers(self._sizes[groups])]
