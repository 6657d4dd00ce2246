"""Many sparse distributions at once, and draws from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


def choose(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Draw one column of each row of chances [n, W], by inverting its cumulative distribution."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= uniforms[:, None] * cumulative[:, -1:]).sum(axis=1)


@dataclass(frozen=True)
class Categoricals:
    """One sparse distribution per row. Short rows end in entries of probability zero."""

    values: np.ndarray  # [rows, W]
    probabilities: np.ndarray  # [rows, W]

    @classmethod
    def of(cls, rows: Sequence[Mapping[int, float]]) -> "Categoricals":
        """Build them from one {value: probability} for each row."""
        shape = len(rows), max(map(len, rows))
        values, probabilities = np.zeros(shape, np.int32), np.zeros(shape)
        for i, row in enumerate(rows):
            values[i, : len(row)] = list(row)
            probabilities[i, : len(row)] = list(row.values())
        return cls(values, probabilities)

    def __len__(self) -> int:
        return len(self.values)

    def row(self, index: int) -> dict[int, float]:
        """Give one distribution as {value: probability}, without its padding."""
        entries = zip(self.values[index].tolist(), self.probabilities[index].tolist(), strict=True)
        return {value: probability for value, probability in entries if probability > 0}

    def draw(self, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Draw a value from each of these rows, by its number in [0, 1)."""
        return self.values[rows, choose(self.probabilities[rows], uniforms)]

    def cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the values and their cumulative probabilities, which end at exactly 1."""
        cumulative = self.probabilities.cumsum(axis=1)
        return self.values, cumulative / cumulative[:, -1:]

    def take(self, rows: slice | np.ndarray) -> Self:
        """Keep only these rows, in every field of a subclass too."""
        return type(self)(*(part[rows] for part in vars(self).values()))

    def expect(self, function: np.ndarray) -> np.ndarray:
        """Give each row's mean of `function[value]`: [values, ...] -> [rows, ...]."""
        return np.einsum("rw,rw...->r...", self.probabilities, function[self.values])


def comb(weights: ArrayLike, count: int, offset: float) -> np.ndarray:
    """Resample systematically: draw `count` indices by weight, at even steps from `offset`."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(
        cumulative / cumulative[-1], (np.arange(count) + offset) / count, "right"
    )
