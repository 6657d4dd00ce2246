"""The paired nested bootstrap of section 6: seeds, then episodes within seeds; tasks stay fixed."""

from typing import Any, NamedTuple

import numpy as np

from qpwm.analysis.arrays import finite_array
from qpwm.errors import QpwmError, check_whole

MIN_SEEDS = 5  # with fewer, the intervals are too narrow
_DRAWS_AT_ONCE = 250_000


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def paired_bootstrap(a: Any, b: Any, replicates: int = 10_000, seed: int = 0) -> Interval:
    """The mean of a - b with its 95% percentile interval. Both are [task, seed, episode].

    Equal indices must mean the same seed and the same episode. Tasks weigh equally.
    """
    first, second = finite_array(a, "a"), finite_array(b, "b")
    if first.ndim != 3 or first.shape != second.shape:
        raise QpwmError(
            f"a and b must be [task, seed, episode] with matched seeds and episodes, "
            f"but have shapes {first.shape} and {second.shape}."
        )
    check_whole("replicates", replicates, 1)
    check_whole("seed", seed, 0)
    return nested_bootstrap(first - second, replicates, seed)


def nested_bootstrap(
    values: np.ndarray, replicates: int, seed: int = 0, where: np.ndarray | None = None
) -> Interval:
    """The mean of [task, seed, episode], or of the episodes that `where` marks."""
    rng = np.random.default_rng(seed)
    _, n_seeds, n_episodes = values.shape
    where = np.ones(values.shape, bool) if where is None else where
    if not where.any(axis=(1, 2)).all():
        return Interval(np.nan, np.nan, np.nan)
    step = max(1, _DRAWS_AT_ONCE // (n_seeds * n_episodes))

    estimate, means = 0.0, np.zeros(replicates)
    for task, counted in zip(values * where, where, strict=True):
        estimate += task.sum() / counted.sum() / len(values)
        for batch in np.split(means, range(step, replicates, step)):
            seeds = rng.integers(n_seeds, size=(len(batch), n_seeds, 1))
            episodes = rng.integers(n_episodes, size=(len(batch), n_seeds, n_episodes))
            drawn = (seeds * n_episodes + episodes).reshape(len(batch), -1)
            with np.errstate(invalid="ignore"):  # a replicate with no marked episode is left out
                batch += task.take(drawn).sum(1) / counted.take(drawn).sum(1) / len(values)
    low, high = np.nanquantile(means, [0.025, 0.975])
    return Interval(float(estimate), float(low), float(high))
