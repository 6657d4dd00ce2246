"""The l2-regularised soft sort of Blondel et al. (2020), which TR uses on scalar returns."""

import numba
import numpy as np
import torch
from torch import Tensor


def soft_sort(values: Tensor, strength: float) -> Tensor:
    """Sort each row of [rows, n] in ascending order, softly.

    It is the hard sort, moved as little as possible to make no gap wider than 1 / strength: an
    isotonic regression. The host finds that regression's blocks, so a GPU has to wait for it.
    """
    ordered = values.sort(dim=-1).values
    (wide,) = (ordered.diff(dim=-1).amax(-1) > 1 / strength).nonzero(as_tuple=True)
    if len(wide) == 0:
        return ordered
    ramp = torch.arange(values.shape[-1], device=values.device) / strength
    excess = ordered[wide] - ramp
    blocks = torch.from_numpy(_isotonic_blocks(excess.detach().cpu().numpy())).to(values.device)
    means = torch.zeros_like(excess).scatter_reduce(1, blocks, excess, "mean", include_self=False)
    return ordered.index_put((wide,), means.gather(1, blocks) + ramp)


@numba.njit
def _isotonic_blocks(rows: np.ndarray) -> np.ndarray:
    """Number each entry's block in the best non-increasing fit of its row.

    This is the pool-adjacent-violators algorithm, with a stack of the blocks so far.
    """
    blocks = np.empty(rows.shape, np.int64)
    sums, sizes = np.empty(rows.shape[1]), np.empty(rows.shape[1], np.int64)
    for r in range(len(rows)):
        top = -1
        for value in rows[r]:
            top += 1
            sums[top], sizes[top] = value, 1
            while top and sums[top] / sizes[top] > sums[top - 1] / sizes[top - 1]:
                sums[top - 1] += sums[top]
                sizes[top - 1] += sizes[top]
                top -= 1
        position = 0
        for block in range(top + 1):
            for _ in range(sizes[block]):
                blocks[r, position] = block
                position += 1
    return blocks
