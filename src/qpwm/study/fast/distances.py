"""The test distances within each seed's batch, by the library's kernel for 16-bit levels."""

import numpy as np
import torch
from torch import Tensor

from qpwm.kernels.levels import level_distances


def kernel_distances(levels: Tensor, scales: Tensor, rows: Tensor) -> Tensor:
    """Compute on a CPU the test distances [M, B, B] among each seed's histories `rows` [M, B]."""
    arrays = levels.numpy().view(np.uint16), scales.double().numpy()
    by_seed = [level_distances(*arrays, batch, 0) for batch in rows.long().contiguous().numpy()]
    return torch.as_tensor(np.stack(by_seed), dtype=scales.dtype)
