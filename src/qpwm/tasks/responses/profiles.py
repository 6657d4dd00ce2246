"""Response profiles, and the test metric between them (Equation 1)."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qpwm.errors import QpwmError

CHUNK = 500  # histories built, and stored, as one piece
_MOST_ROWS = 50_000  # whose distances fill 10 GB or more
RETURN_LEVELS = 2**16 - 1  # a return in [0, 1] is kept as a whole number of these


def by_chunk(build: Callable[[slice], int], n_histories: int, threads: int) -> int:
    """Call `build` on each chunk of the histories, in threads, and add up what it returns."""
    chunks = [slice(i, min(i + CHUNK, n_histories)) for i in range(0, n_histories, CHUNK)]
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(build, chunks))


def chunked(count: int, size: int = CHUNK) -> list[np.ndarray]:
    """Split the row numbers below `count` into consecutive chunks of `size`."""
    return np.split(np.arange(count), range(size, count, size))


@dataclass(frozen=True)
class Profiles:
    """Each history's responses to every test, from which test distances are computed.

    Responses come in two kinds, told apart by their type. Floats are outcome frequencies [H, T, K +
    1], the last being "nothing seen". Unsigned integers are sorted scalar returns [H, T, R], in
    units of 1 / RETURN_LEVELS.
    """

    responses: np.ndarray
    weights: np.ndarray  # [T]
    smoothing: float  # of frequencies: the pseudocount per outcome, over the number of rollouts

    def __len__(self) -> int:
        return len(self.responses)

    @property
    def scalar(self) -> bool:
        """Whether the responses are samples of a scalar return, and not outcome frequencies."""
        return self.responses.dtype.kind == "u"

    @property
    def alike(self) -> bool:
        """Whether every history has exactly the same responses."""
        return all(np.array_equal(profile, self.responses[0]) for profile in self.responses)

    def targets(self, rows: ArrayLike | None = None) -> np.ndarray:
        """Give these histories' responses as a model should predict them, or all histories'.

        They are returns in [0, 1], or smoothed probabilities in which "nothing seen" is spread
        evenly over the outcomes.
        """
        responses = (
            self.responses if rows is None else self.responses[checked_rows(rows, len(self))]
        )
        if self.scalar:
            return responses * np.float32(1 / RETURN_LEVELS)
        seen, unseen = responses[..., :-1].astype(float), responses[..., -1:].astype(float)
        n_outcomes = seen.shape[-1]
        return (seen + unseen / n_outcomes + self.smoothing) / (1 + n_outcomes * self.smoothing)

    def vectors(self, rows: ArrayLike | None = None) -> np.ndarray:
        """Flatten each history's responses to a vector, so that L1 distances are test distances.

        Total variation is half the L1 distance of two histograms, and Wasserstein-1 the mean
        absolute difference of two sorted samples.
        """
        scaled = self.targets(rows)
        scaled *= self.weights[:, None] / (scaled.shape[2] if self.scalar else 2)
        return scaled.reshape(len(scaled), scaled.shape[1] * scaled.shape[2])

    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the responses as 16-bit integers [H, T, K], and each test's scale [T].

        Their product is `vectors`, but for the rounding of probabilities.
        """
        scales = self.weights.astype(float) / RETURN_LEVELS
        if self.scalar:
            return np.ascontiguousarray(self.responses, np.uint16), scales / self.responses.shape[2]
        parts = (np.rint(self.targets(rows) * RETURN_LEVELS) for rows in chunked(len(self)))
        return np.concatenate([part.astype(np.uint16, order="C") for part in parts]), scales / 2

    def distances(self, rows: ArrayLike) -> np.ndarray:
        """Give the test distance between every two of these histories: [len(rows), len(rows)]."""
        from scipy.spatial.distance import pdist, squareform  # training needs no scipy

        check_square(np.size(rows))
        vectors = self.vectors(rows)
        return squareform(pdist(vectors, "cityblock")) if len(vectors) else np.zeros((0, 0))


def check_square(count: int) -> None:
    """Refuse a request for a matrix of distances between more histories than memory can hold."""
    if count > _MOST_ROWS:
        raise QpwmError(
            f"The distances between {count:,} histories would be {count:,} x {count:,} numbers. "
            f"Ask for at most {_MOST_ROWS:,} at a time."
        )


def checked_rows(rows: ArrayLike, count: int) -> np.ndarray:
    """Convert a user's row numbers to an array, and refuse any that is no integer below `count`."""
    if np.ma.is_masked(rows):
        raise QpwmError("Some rows are masked. Leave them out, as rows.compressed() does.")
    rows = np.asarray(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise QpwmError(f"Rows must be a list of integers, not {rows.dtype} of {rows.shape}.")
    outside = rows[(rows < 0) | (rows >= count)]
    if outside.size:
        raise QpwmError(f"There is no row {outside[0]}: rows run from 0 to {count - 1}.")
    return rows.astype(int)
