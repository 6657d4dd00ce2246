"""Choose a few tests from a pool, so that they miss as little as they can of what control needs."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from qpwm.errors import QpwmError, check_whole
from qpwm.metrics.arrays import finite_array
from qpwm.metrics.calibration import PRIMARY
from qpwm.metrics.labels import check_labels, labels


def select_tests(
    distances: Any, gaps: Any, count: int, delta_t: float = PRIMARY[0], delta_q: float = PRIMARY[1]
) -> list[int]:
    """At most `count` rows of `distances` [tests, pairs], whose mean has the least miss rate.

    A miss is a pair closer than `delta_t` whose gap in value is above `delta_q`. `gaps` [pairs] are
    the oracle's, as absolute values. Tests are added greedily, so a better family may exist. A tie
    goes to the test that keeps most pairs close, and then to the smallest family. Rows are given
    by position, whatever their labels.

    >>> select_tests([[0, 1, 0, 0], [1, 1, 1, 1], [0, 0, 1, 0]], [0, 1, 0.1, 0], count=2)
    [0]
    """
    d, q = finite_array(distances, "distances"), finite_array(gaps, "gaps")
    if d.ndim != 2 or q.shape != d.shape[1:]:
        raise QpwmError(
            f"distances must be [tests, pairs] and gaps [pairs], not {d.shape} and {q.shape}."
        )
    for part in distances if isinstance(distances, list | tuple) else [distances]:
        check_labels(distances=labels(part, -1), gaps=labels(gaps, 0))
    for name, values in {"distances": d, "gaps": q}.items():
        if values.min() < 0:
            raise QpwmError(f"{name} cannot be negative. Pass absolute differences.")
    if not isinstance(delta_t, Real) or not 0 < float(delta_t) < np.inf:
        raise QpwmError(f"delta_t must be a finite number above 0, not {delta_t!r}.")
    if not isinstance(delta_q, Real) or not 0 <= float(delta_q) < np.inf:
        raise QpwmError(f"delta_q must be a finite number of at least 0, not {delta_q!r}.")
    check_whole("count", count, 1)
    order, rates = greedy_order(d, q > delta_q, count, delta_t)
    return order[: 1 + int(np.argmin(rates))]


def greedy_order(
    distances: np.ndarray, apart: np.ndarray, count: int, delta_t: float
) -> tuple[list[int], list[float]]:
    """Each next test is the one that leaves the least miss rate, which is given beside it.

    A tie goes to the test that keeps the most pairs close, so that little is split for nothing.
    """
    order: list[int] = []
    rates, total = [], np.zeros(distances.shape[1])
    for size in range(1, min(count, len(distances)) + 1):
        close = distances < size * delta_t - total
        n_close = close.sum(1)
        rate = close[:, apart].sum(1) / np.maximum(n_close, 1)
        rate[order] = np.inf
        order.append(int(np.lexsort((-n_close, rate))[0]))
        rates.append(float(rate[order[-1]]))
        total += distances[order[-1]]
    return order, rates


def distances_by_test(responses: Iterable[np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """[tests, pairs] from each test's chances [beliefs, K + 1], the last being "nothing seen"."""
    spread = (own[:, :-1] + own[:, -1:] / (own.shape[1] - 1) for own in responses)
    return np.array([np.abs(own[pairs[:, 0]] - own[pairs[:, 1]]).sum(1) / 2 for own in spread])
