"""Check whether beliefs that respond alike are alike in value, and find the pairs that are not."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from qpwm.metrics.calibration import PRIMARY, sample_pairs, value_gaps
from qpwm.tasks.responses.pairing import all_distances
from qpwm.tasks.values import Valued, min_max_scaled

ALIKE = 1e-6  # a test distance that is no more than rounding
_MARGIN = 0.001  # a gap in the scaled values of the paper's tasks counts if it is more
_SHOWN = 5  # pairs, in a report of what the tests miss

Columns = dict[str, np.ndarray | float | str]


def sampled_pairs(valued: Valued, among: np.ndarray, count: int, key: int) -> Columns:
    """Draw pairs of beliefs, and give their test distances and value gaps as a table's columns.

    The pairs are drawn from `among`, which lists rows of `valued`. A single row is paired with
    itself.
    """
    drawn = sample_pairs(len(among), count, key) if len(among) > 1 else np.zeros((1, 2), int)
    rows, inverse = np.unique(among[drawn], return_inverse=True)
    pairs, values = inverse.reshape(drawn.shape), valued.values.values[rows]
    error = None if valued.error is None else valued.error[rows]
    return {
        "test_distance": all_distances(valued.profiles.vectors(rows))[pairs[:, 0], pairs[:, 1]],
        "gap": value_gaps(values, pairs),
        "scaled_gap": scaled_gaps(values, error, pairs),
        "beliefs": len(rows),
        "range": float(np.ptp(values)),
        "iterations": valued.values.iterations,
        "residual": valued.values.residual,
    }


def scaled_gaps(values: np.ndarray, error: np.ndarray | None, pairs: np.ndarray) -> np.ndarray:
    """Say from 0 to 1 how far the action values [H, A] of each pair [n, 2] differ.

    On the paper's tasks, which have no `error`, that is its largest gap in min-max scaled values.
    A user's rewards may hold fees and penalties of any size. So there it is what the pair must
    lose if it is merged, and 1 from the lower quartile of such losses on.
    """
    if error is None:
        return value_gaps(min_max_scaled(values), pairs)
    losses = values.max(1, keepdims=True) - values
    regret = _regret(np.where(losses > error, losses, 0), pairs)
    return np.minimum(1, regret / np.quantile(regret[regret > 0], 0.25)) if regret.any() else regret


def _regret(losses: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Give the least that any one action loses, in the worse of each pair's two beliefs."""
    return reduce(np.minimum, (loss[pairs].max(1) for loss in losses.T))


def _every_pair(valued: Valued) -> np.ndarray:
    """List every pair [n, 2] of the beliefs, in the order of `pdist`."""
    return np.column_stack(np.triu_indices(len(valued.profiles), 1))


def all_pairs(valued: Valued) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give every pair's test distance, its scaled gap, and whether the tests are blind to that."""
    distances = pdist(valued.profiles.vectors(), "cityblock")
    scaled = scaled_gaps(valued.values.values, valued.error, _every_pair(valued))
    margin = _MARGIN if valued.error is None else 0
    return distances, scaled, (distances < ALIKE) & (scaled > margin)


def witnesses(valued: Valued) -> Iterator[dict[str, Any]]:
    """Yield the worst few pairs of beliefs that the tests miss, as rows for a report.

    Pairs that no test tells apart come first, and then those told apart only faintly. No belief
    comes twice. `regret` is the least that any one action loses, in the worse of the two beliefs.
    """
    q, pairs = valued.values.values, _every_pair(valued)
    distances, scaled, blind = all_pairs(valued)
    gaps = pdist(q, "chebyshev")
    missed = np.flatnonzero(blind | ((distances < PRIMARY[0]) & (scaled > PRIMARY[1])))
    regret = _regret(q.max(1, keepdims=True) - q, pairs[missed])
    # Of pairs that are about as bad, the first have the shortest histories.
    keys = -scaled[missed].round(1), -(regret / (regret.max(initial=0) or 1)).round(1)
    order = np.lexsort((*keys, ~blind[missed]))
    for _ in range(_SHOWN):
        if not len(order):
            return
        worst = order[0]
        at = missed[worst]
        pair = pairs[at]
        order = order[~np.isin(pairs[missed[order]], pair).any(1)]
        yield {
            "test_distance": distances[at],
            "gap": gaps[at],
            "scaled_gap": scaled[at],
            "regret": regret[worst],
            "blind": blind[at],
            **{f"history_{n}": _history_text(valued.history(row)) for n, row in enumerate(pair, 1)},
            **{f"best_{n}": valued.actions[q[row].argmax()] for n, row in enumerate(pair, 1)},
        }


def _history_text(history: list[str]) -> str:
    """Write a history as one line, with its actions in brackets."""
    return " ".join(f"[{name}]" if i % 2 else name for i, name in enumerate(history))
