"""L1 distances between long vectors. One batch of CartPole's histories is 2e7 terms."""

import numba
import numpy as np

from qpwm.tasks.responses.profiles import Profiles, chunked

_ROWS, _COLUMNS = 64, 1024  # a block that stays in the cache
_SPAN = 2048  # entries summed as integers at once: no overflow, and a batch's stay in the cache


@numba.njit(fastmath=True, nogil=True)
def l1_distances(vectors: np.ndarray) -> np.ndarray:
    """[n, D] -> [n, n] in single precision."""
    n, size = vectors.shape
    out = np.zeros((n, n), np.float32)
    for first in range(0, n, _ROWS):
        for column in range(0, size, _COLUMNS):
            part = slice(column, column + _COLUMNS)
            for j in range(first, n):
                b = vectors[j, part]
                # Four rows at a time share each load of b. Rows past the end repeat the last one.
                for i in range(first, min(first + _ROWS, j), 4):
                    a0, a1 = vectors[i, part], vectors[min(i + 1, n - 1), part]
                    a2, a3 = vectors[min(i + 2, n - 1), part], vectors[min(i + 3, n - 1), part]
                    s0 = s1 = s2 = s3 = np.float32(0)
                    for k in range(len(b)):
                        s0, s1 = s0 + abs(a0[k] - b[k]), s1 + abs(a1[k] - b[k])
                        s2, s3 = s2 + abs(a2[k] - b[k]), s3 + abs(a3[k] - b[k])
                    for offset, total in enumerate((s0, s1, s2, s3)):
                        if i + offset < j:
                            out[j, i + offset] += total
    for j in range(n):
        for i in range(j):
            out[i, j] = out[j, i]
    return out


@numba.njit(
    "float64[:, ::1](uint16[:, :, ::1], float64[::1], int64[::1], int64)", cache=True, nogil=True
)
def level_distances(
    levels: np.ndarray, scales: np.ndarray, rows: np.ndarray, split: int
) -> np.ndarray:
    """Sums of |levels[i] - levels[j]| [T, K], each test's times its scale. Rows are not checked.

    Between every two of `rows` if `split` is 0, and else from rows[:split] to rows[split:]. The
    sums are of integers, so a distance depends on its two histories alone.
    """
    n, (n_tests, width) = len(rows), levels.shape[1:]
    flat, out = levels.reshape(len(levels), -1), np.zeros((split or n, n - split))
    sums, start = np.empty(n, np.int64), 0
    while start < n_tests * width:
        # Neighbouring tests of one scale are summed as one.
        scale, stop = scales[start // width], start
        while stop < min(n_tests * width, start + _SPAN) and scales[stop // width] == scale:
            stop = min((stop // width + 1) * width, start + _SPAN)
        part = slice(start, stop)
        for i in range(n):
            b, total = flat[rows[i], part], np.uint32(0)
            for k in range(len(b)):
                total = np.uint32(total + b[k])  # the cast undoes Numba's 64 bits
            sums[i] = total
        for i in range(0, split or n, 4):  # four at a time, as above
            a0, a1 = flat[rows[i], part], flat[rows[min(i + 1, n - 1)], part]
            a2, a3 = flat[rows[min(i + 2, n - 1)], part], flat[rows[min(i + 3, n - 1)], part]
            for j in range(split or i + 1, n):
                b = flat[rows[j], part]
                s0 = s1 = s2 = s3 = np.uint32(0)
                for k in range(len(b)):
                    s0, s1 = np.uint32(s0 + min(a0[k], b[k])), np.uint32(s1 + min(a1[k], b[k]))
                    s2, s3 = np.uint32(s2 + min(a2[k], b[k])), np.uint32(s3 + min(a3[k], b[k]))
                for offset, lesser in enumerate((s0, s1, s2, s3)):
                    if i + offset < (split or j):  # |a - b| = a + b - 2 min(a, b)
                        gap = sums[i + offset] + sums[j] - 2 * np.int64(lesser)
                        out[i + offset, j - split] += scale * gap
        start = stop
    if not split:
        for i in range(n):
            for j in range(i):
                out[i, j] = out[j, i]
    return out


def distances_to(profiles: Profiles, columns: np.ndarray) -> np.ndarray:
    """The test metric from every history to these: [H, len(columns)] in single precision."""
    levels = profiles.levels()
    out = np.empty((len(profiles), len(columns)), np.float32)
    for some in chunked(len(columns), _ROWS):  # these stay in the cache
        for rows in chunked(len(profiles)):
            both = np.concatenate([rows, columns[some]], dtype=np.int64)
            out[np.ix_(rows, some)] = level_distances(*levels, both, len(rows))
    return out
