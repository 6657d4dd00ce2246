"""Whether beliefs that respond alike are alike in value, and the pairs that are not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from qpwm.metrics.calibration import PRIMARY, sample_pairs, value_gaps
from qpwm.tasks.responses.pairing import all_distances
from qpwm.tasks.values import Valued, min_max_scaled

ALIKE = 1e-6  # a test distance that is no more than rounding
# A gap in scaled values counts if it is more than that oracle's likely error.
MARGINS = {"exact": 0.001, "point-based": 0.02, "random-policy": 0.1}
_SHOWN = 5


Columns = dict[str, np.ndarray | float | str]


def sampled_pairs(valued: Valued, among: np.ndarray, count: int, key: int) -> Columns:
    """Of two entries of `among`, which are rows. A single one is paired with itself."""
    drawn = sample_pairs(len(among), count, key) if len(among) > 1 else np.zeros((1, 2), int)
    rows, inverse = np.unique(among[drawn], return_inverse=True)
    pairs, values = inverse.reshape(drawn.shape), valued.values.values[rows]
    return {
        "test_distance": all_distances(valued.profiles.vectors(rows))[pairs[:, 0], pairs[:, 1]],
        "gap": value_gaps(values, pairs),
        "scaled_gap": value_gaps(min_max_scaled(values), pairs),
        "beliefs": len(rows),
        "range": float(np.ptp(values)),
        "iterations": valued.values.iterations,
        "residual": valued.values.residual,
    }


def all_pairs(valued: Valued) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their test distances, their gaps in scaled Q*, and whether the tests are blind to the gap."""
    distances = pdist(valued.profiles.vectors(), "cityblock")
    scaled = pdist(min_max_scaled(valued.values.values), "chebyshev")
    return distances, scaled, (distances < ALIKE) & (scaled > MARGINS[valued.oracle])


def witnesses(valued: Valued) -> Iterator[dict[str, Any]]:
    """Of all pairs, those that the tests cannot tell apart, then other misses; no belief twice.

    `regret` is the least that any one action loses, in the worse of the two beliefs.
    """
    q, pairs = valued.values.values, np.column_stack(np.triu_indices(len(valued.profiles), 1))
    (distances, scaled, blind), gaps = all_pairs(valued), pdist(q, "chebyshev")
    missed = np.flatnonzero(blind | ((distances < PRIMARY[0]) & (scaled > PRIMARY[1])))
    losses = q.max(1, keepdims=True) - q
    regret = np.maximum(*losses[pairs[missed].T]).min(1)
    # Of pairs that are about as bad, the first have the shortest histories.
    keys = -scaled[missed].round(1), -(regret / (regret.max(initial=0) or 1)).round(1)
    order = np.lexsort((*keys, ~blind[missed]))
    for _ in range(_SHOWN):
        if not len(order):
            return
        pair = pairs[at := missed[i := order[0]]]
        order = order[~np.isin(pairs[missed[order]], pair).any(1)]
        yield {
            "test_distance": distances[at],
            "gap": gaps[at],
            "scaled_gap": scaled[at],
            "regret": regret[i],
            "blind": blind[at],
            **{f"history_{n}": _told(valued.history(row)) for n, row in enumerate(pair, 1)},
            **{f"best_{n}": valued.actions[q[row].argmax()] for n, row in enumerate(pair, 1)},
        }


def _told(history: list[str]) -> str:
    return " ".join(f"[{name}]" if i % 2 else name for i, name in enumerate(history))
