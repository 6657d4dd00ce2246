"""L1 distances between long vectors. One batch of CartPole's histories is 2e7 terms."""

import numba
import numpy as np

from qpwm.tasks.responses.profiles import Profiles, chunked

_ROWS, _COLUMNS = 64, 1024  # a block that stays in the cache


@numba.njit(fastmath=True, nogil=True)
def l1_distances(vectors: np.ndarray) -> np.ndarray:
    """Give the L1 distance between every two of the vectors [n, D], in single precision."""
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


def distances_to(profiles: Profiles, columns: np.ndarray) -> np.ndarray:
    """Give the test distance from every history to those in `columns`, in single precision."""
    from qpwm.kernels.levels import level_distances

    levels = profiles.levels()
    out = np.empty((len(profiles), len(columns)), np.float32)
    for block in chunked(len(columns), _ROWS):  # these stay in the cache
        for rows in chunked(len(profiles)):
            both = np.concatenate([rows, columns[block]], dtype=np.int64)
            out[np.ix_(rows, block)] = level_distances(*levels, both, len(rows))
    return out
