"""The paired nested bootstrap of section 6: seeds, then episodes within seeds; tasks stay fixed."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qpwm.errors import QpwmError, check_whole
from qpwm.metrics.arrays import finite_array
from qpwm.metrics.labels import check_matched

MIN_SEEDS = 5  # with fewer, the intervals are too narrow
_MAX_REPLICATES = 10_000_000  # each keeps a few floats in memory
_DRAWS_AT_ONCE, _COUNTS_KEPT = 250_000, 10_000_000


class Interval(NamedTuple):
    """An estimate with the two ends of its 95% confidence interval."""

    estimate: float
    low: float
    high: float


def paired_bootstrap(a: Any, b: Any, replicates: int = 10_000, seed: int = 0) -> Interval:
    """Give the mean of a - b and its 95% percentile interval, as `estimate`, `low` and `high`.

    Both are [task, seed, episode], matched index for index, so labels that differ raise
    `QpwmError`. It redraws seeds, then episodes within them. Tasks stay fixed and weigh equally.
    With fewer than five seeds the interval is too narrow.
    """
    first, second = finite_array(a, "a"), finite_array(b, "b")
    if first.ndim != 3 or first.shape != second.shape:
        raise QpwmError(
            f"a and b must be [task, seed, episode] with matched seeds and episodes, "
            f"but have shapes {first.shape} and {second.shape}."
        )
    check_matched(3, a=a, b=b)
    check_whole("replicates", replicates, 1, _MAX_REPLICATES)
    check_whole("seed", seed, 0)
    return nested_bootstrap(first - second, replicates, seed)


def nested_bootstrap(
    values: np.ndarray, replicates: int, seed: int = 0, where: np.ndarray | None = None
) -> Interval:
    """Give the mean of [task, seed, episode] and its interval, by redrawing seeds and episodes.

    Only the episodes that `where` marks count. All is NaN if a task has none.
    """
    _, n_seeds, n_episodes = values.shape
    where = np.ones(values.shape, bool) if where is None else where
    if not where.any(axis=(1, 2)).all():
        return Interval(np.nan, np.nan, np.nan)

    estimate, means = 0.0, np.zeros(replicates)
    for task, (task_values, counted) in enumerate(zip(values * where, where, strict=True)):
        estimate += task_values.sum() / counted.sum() / len(values)
        both = np.stack([task_values.ravel(), counted.ravel()], axis=1, dtype=float)
        batches = _replicate_counts(n_seeds, n_episodes, replicates, (seed, task))
        sums, sizes = np.concatenate([counts.astype(float) @ both for counts in batches]).T
        with np.errstate(invalid="ignore"):  # a replicate with no marked episode is left out
            means += sums / sizes / len(values)
    low, high = np.nanquantile(means, [0.025, 0.975])
    return Interval(float(estimate), float(low), float(high))


def resampled_means(values: np.ndarray, replicates: int, task: int) -> np.ndarray:
    """Give each series' mean in each bootstrap replicate: [series, seed, episode] -> [series, R].

    The draws are those of `nested_bootstrap` for that task. Every series has the same ones, so a
    sum or a difference of series is a paired replicate too.
    """
    _, n_seeds, n_episodes = values.shape
    shares = values.reshape(len(values), -1).T / (n_seeds * n_episodes)
    batches = _replicate_counts(n_seeds, n_episodes, replicates, (0, task))
    return np.concatenate([counts.astype(float) @ shares for counts in batches]).T


def _replicate_counts(
    n_seeds: int, n_episodes: int, replicates: int, key: tuple[int, int]
) -> Iterable[np.ndarray]:
    """Give the batches of `_draw_counts`, from a cache if they are small enough to keep."""
    draw = _cached_counts if replicates * n_seeds * n_episodes <= _COUNTS_KEPT else _draw_counts
    return draw(n_seeds, n_episodes, replicates, key)


def _draw_counts(
    n_seeds: int, n_episodes: int, replicates: int, key: tuple[int, int]
) -> Iterator[np.ndarray]:
    """Yield how often each replicate draws each episode, in batches [replicate, seed x episode]."""
    rng, cells = np.random.default_rng(key), n_seeds * n_episodes
    batch_size = max(1, _DRAWS_AT_ONCE // cells)
    for done in range(0, replicates, batch_size):
        size = min(batch_size, replicates - done)
        seeds = rng.integers(n_seeds, size=(size, n_seeds, 1))
        episodes = rng.integers(n_episodes, size=(size, n_seeds, n_episodes))
        drawn = np.arange(size)[:, None, None] * cells + seeds * n_episodes + episodes
        counts = np.bincount(drawn.ravel(), minlength=size * cells).reshape(size, cells)
        yield counts.astype(np.min_scalar_type(counts.max()))


@lru_cache(16)
def _cached_counts(
    n_seeds: int, n_episodes: int, replicates: int, key: tuple[int, int]
) -> list[np.ndarray]:
    """Cache the batches of `_draw_counts`.

    A table has a thousand intervals of one shape, and drawing is most of each one's cost.
    """
    return list(_draw_counts(n_seeds, n_episodes, replicates, key))
