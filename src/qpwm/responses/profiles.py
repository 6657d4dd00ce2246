"""Response profiles, and the test metric between them (Equation 1)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from qpwm.errors import QpwmError

CHUNK = 250  # histories built, and stored, as one piece


@dataclass(frozen=True)
class Profiles:
    frequencies: np.ndarray  # [H, T, K + 1]; the last column is "nothing seen"
    weights: np.ndarray  # [T]
    smoothing: float  # the pseudocount per outcome, divided by the number of rollouts

    def __len__(self) -> int:
        return len(self.frequencies)

    def probabilities(self, rows: ArrayLike | None = None) -> np.ndarray:
        """Smoothed responses [rows, T, K]. A rollout that saw nothing counts evenly for all."""
        frequencies = self.frequencies if rows is None else self.frequencies[self._checked(rows)]
        seen, unseen = frequencies[..., :-1].astype(float), frequencies[..., -1:].astype(float)
        n_outcomes = seen.shape[-1]
        return (seen + unseen / n_outcomes + self.smoothing) / (1 + n_outcomes * self.smoothing)

    def vectors(self, rows: ArrayLike | None = None) -> np.ndarray:
        """[rows, T * K], scaled so that their L1 distance is the weighted total variation."""
        scaled = self.probabilities(rows) * (self.weights[:, None] / 2)
        return scaled.reshape(len(scaled), scaled.shape[1] * scaled.shape[2])

    def distances(self, rows: ArrayLike) -> np.ndarray:
        """The test metric between every two of these histories: [len(rows), len(rows)]."""
        vectors = self.vectors(rows)
        return squareform(pdist(vectors, "cityblock")) if len(vectors) else np.zeros((0, 0))

    def _checked(self, rows: ArrayLike) -> np.ndarray:
        rows = np.asarray(rows)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise QpwmError(f"Rows must be a list of integers, not {rows.dtype} of {rows.shape}.")
        outside = rows[(rows < 0) | (rows >= len(self))]
        if outside.size:
            raise QpwmError(f"There is no row {outside[0]}: rows run from 0 to {len(self) - 1}.")
        return rows.astype(int)
