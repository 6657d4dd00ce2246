"""Rank correlations between IQD and planning error, over models in fixed cells (section 7.4)."""

import numpy as np
from scipy.special import stdtrit
from scipy.stats import rankdata

from qpwm.metrics.bootstrap import Interval

_REPLICATES_AT_ONCE, _NEARLY_1 = 1000, 1 - 1e-9


def pearson(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Along the last axis. NaN where either side is constant."""
    varied = (np.ptp(a, axis=-1) > 0) & (np.ptp(b, axis=-1) > 0)
    a, b = (x - x.mean(-1, keepdims=True) for x in (a, b))
    sizes = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return (a * b).sum(-1) / np.where(varied, sizes, np.nan)


def spearman(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return pearson(rankdata(a, axis=-1), rankdata(b, axis=-1))


def partial(a: np.ndarray, b: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Pearson's r of what a line on `given` leaves of each. NaN if it leaves nothing."""
    ab, ag, bg = pearson(a, b), pearson(a, given), pearson(b, given)
    left = (1 - ag**2) * (1 - bg**2)
    return (ab - ag * bg) / np.sqrt(np.where(left > 1e-9, left, np.nan))


def over_methods(a: np.ndarray, b: np.ndarray, given: np.ndarray | None = None) -> Interval:
    """Rho of [task, method, seed] arrays, ranked within tasks. With a third, it is partial.

    Models differ mostly by their method, so redrawing seeds would find a relation in a few methods'
    chance order. The interval is a jackknife over methods instead, of Fisher's z.
    """
    arrays, n = np.stack([a, b] if given is None else [a, b, given]), a.shape[1]

    def rho(own: np.ndarray) -> float:
        ranks = rankdata(own.reshape(*own.shape[:2], -1), axis=-1).reshape(len(own), -1)
        return float(pearson(*ranks) if given is None else partial(*ranks))

    if n < 3:
        return Interval(rho(arrays), np.nan, np.nan)
    rhos = [rho(arrays), *(rho(np.delete(arrays, out, axis=2)) for out in range(n))]
    z = np.arctanh(np.clip(rhos, -_NEARLY_1, _NEARLY_1))
    arm = stdtrit(n - 1, 0.975) * np.sqrt(n - 1) * z[1:].std()
    return Interval(rhos[0], *map(float, np.tanh([z[0] - arm, z[0] + arm])))


def association(iqd: np.ndarray, error: np.ndarray, groups: int, replicates: int) -> Interval:
    """Of two [cell, seed] arrays, ranked within so many equal groups of neighbouring cells.

    A replicate redraws each cell's seeds, and ranks them anew.
    """

    def rho(both: np.ndarray) -> np.ndarray:
        ranks = rankdata(both.reshape(*both.shape[:-2], groups, -1), axis=-1)
        return pearson(*ranks.reshape(*both.shape[:-2], -1))

    both = np.stack([iqd, error])
    rng = np.random.default_rng(0)
    if not iqd.size or np.isnan(estimate := float(rho(both))):
        return Interval(np.nan, np.nan, np.nan)
    (n_cells, n_seeds), draws = iqd.shape, []
    for done in range(0, replicates, _REPLICATES_AT_ONCE):
        size = min(_REPLICATES_AT_ONCE, replicates - done), n_cells, n_seeds
        draws.append(rho(both[:, np.c_[:n_cells], rng.integers(n_seeds, size=size)]))
    drawn = np.concatenate(draws)
    defined = drawn[np.isfinite(drawn)]
    if n_seeds == 1 or not len(defined):
        return Interval(estimate, np.nan, np.nan)
    return Interval(estimate, *map(float, np.quantile(defined, [0.025, 0.975])))
