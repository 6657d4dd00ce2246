"""The bookkeeping of the planner's tree of action prefixes."""

from typing import Annotated

import numba
import numpy as np

from qpwm.kernels.compiling import Indices, Whole, kernel


@kernel
def descend(
    nodes: Indices,
    actions: Indices,
    live: Annotated[np.ndarray, numba.boolean[:]],
    children: Annotated[np.ndarray, numba.int32[:, :]],
    size: Whole,
    parents: Indices,
    taken: Indices,
) -> int:
    """Move each plan at a live node to its child, made if need be. Returns the tree's new size."""
    for plan in range(len(nodes)):
        node, action = nodes[plan], actions[plan]
        if live[node]:
            if children[node, action] == 0:
                children[node, action], parents[size], taken[size] = size, node, action
                size += 1
            nodes[plan] = children[node, action]
    return size
