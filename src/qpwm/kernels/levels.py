"""Test distances from profiles stored as 16-bit levels. One batch of CartPole's is 2e7 terms."""

from typing import Annotated

import numba
import numpy as np

from qpwm.kernels.compiling import Indices, Whole, kernel

_SPAN = 2048  # entries summed as integers at once: no overflow, and a batch's stay in the cache

Levels = Annotated[np.ndarray, numba.uint16[:, :, ::1]]
Scales = Annotated[np.ndarray, numba.float64[:]]


@kernel
def level_distances(levels: Levels, scales: Scales, rows: Indices, split: Whole) -> np.ndarray:
    """Compute the test distances between histories, from their profiles as levels [H, T, K].

    A distance is the sum of |levels[i] - levels[j]|, each test's times its scale. They are between
    every two of `rows` if `split` is 0, and else from rows[:split] to rows[split:]. Rows are not
    checked. The sums are of integers, so a distance depends on its two histories alone.
    """
    n_rows, (n_tests, width) = len(rows), levels.shape[1:]
    n_left = split if split else n_rows  # the rows of the result
    flat, out = levels.reshape(len(levels), -1), np.zeros((n_left, n_rows - split))
    sums, start = np.empty(n_rows, np.int64), 0
    while start < n_tests * width:
        # Neighbouring tests of one scale are summed as one.
        scale, stop = scales[start // width], start
        while stop < min(n_tests * width, start + _SPAN) and scales[stop // width] == scale:
            stop = min((stop // width + 1) * width, start + _SPAN)
        span = slice(start, stop)
        for i in range(n_rows):  # each row's sum over the span
            b, total = flat[rows[i], span], np.uint32(0)
            for k in range(len(b)):
                total = np.uint32(total + b[k])  # the cast undoes Numba's 64 bits
            sums[i] = total
        for i in range(0, n_left, 4):  # four rows share each load of b
            a0, a1 = flat[rows[i], span], flat[rows[min(i + 1, n_rows - 1)], span]
            a2, a3 = (
                flat[rows[min(i + 2, n_rows - 1)], span],
                flat[rows[min(i + 3, n_rows - 1)], span],
            )
            for j in range(split or i + 1, n_rows):
                b = flat[rows[j], span]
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
        for i in range(n_rows):
            for j in range(i):
                out[i, j] = out[j, i]
    return out
