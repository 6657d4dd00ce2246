"""The bookkeeping of the planner's tree of action prefixes. Its arrays have a column per node."""

from typing import Annotated

import numba
import numpy as np

from qpwm.kernels.compiling import Doubles, Indices, Table, Whole, kernel

Children = Annotated[np.ndarray, numba.int32[:, :]]  # [nodes, A], with 0 for one not yet made
Double = Annotated[float, numba.float64]


@kernel
def descend(
    nodes: Indices, actions: Indices, totals: Doubles, children: Children, edges: Table, size: Whole
) -> int:
    """Move each running plan from its node to the child for its action, adding that if it is new.

    It returns the tree's new number of nodes.
    """
    for plan in range(len(nodes)):
        node, action = nodes[plan], actions[plan]
        if totals[1, node] > 0:
            if children[node, action] == 0:
                children[node, action], edges[0, size], edges[1, size] = size, node, action
                size += 1
            nodes[plan] = children[node, action]
    return size


@kernel
def accumulate(
    totals: Doubles, parents: Indices, first: Whole, weight: Double, ended: Double
) -> None:
    """Turn each new node's reward and chance of going on into the totals of its whole prefix.

    The new nodes start at `first`. `weight` is their discount, and a chance below `ended` becomes
    0.
    """
    for n, parent in enumerate(parents):
        running, node = totals[1, parent], first + n
        totals[0, node] = totals[0, parent] + weight * running * totals[0, node]
        running *= totals[1, node]
        totals[1, node] = 0 if running < ended else running
