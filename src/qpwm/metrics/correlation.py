"""Rank correlations between IQD and planning error, over models in fixed cells (section 7.4)."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from qpwm.metrics.bootstrap import Interval

_REPLICATES_AT_ONCE, _NEARLY_1 = 1000, 1 - 1e-9


def pearson(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give Pearson's correlation along the last axis. It is NaN where either side is constant."""
    varied = (np.ptp(a, axis=-1) > 0) & (np.ptp(b, axis=-1) > 0)
    a, b = (x - x.mean(-1, keepdims=True) for x in (a, b))
    sizes = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return (a * b).sum(-1) / np.where(varied, sizes, np.nan)


def spearman(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give Spearman's rank correlation along the last axis."""
    return pearson(rankdata(a, axis=-1), rankdata(b, axis=-1))


def partial_correlation(a: np.ndarray, b: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Correlate `a` and `b` with `given` regressed out of both. It is NaN if nothing is left."""
    a_b, a_given, b_given = pearson(a, b), pearson(a, given), pearson(b, given)
    unexplained = (1 - a_given**2) * (1 - b_given**2)
    return (a_b - a_given * b_given) / np.sqrt(np.where(unexplained > 1e-9, unexplained, np.nan))


def over_methods(a: np.ndarray, b: np.ndarray, given: np.ndarray | None = None) -> Interval:
    """Give the rank correlation of two [task, method, seed] arrays, with an interval over methods.

    Models are ranked within tasks. With `given`, the correlation is partial.

    Models differ mostly by their method, so redrawing seeds would find a relation in a few methods'
    chance order. The interval is a jackknife over methods instead, of Fisher's z. Few methods can
    agree by luck, so it is never narrower than it would be if all the models were independent.
    """
    independent = ndtri(0.975) / np.sqrt(max(a.size - 3, 1))
    if given is None:
        return _jackknife(pearson, a, b, least=independent)
    return _jackknife(partial_correlation, a, b, given, least=independent)


def lead_over_methods(a: np.ndarray, rival: np.ndarray, b: np.ndarray) -> Interval:
    """Give how much more `a` correlates with `b` than `rival` does, as `over_methods` would."""

    def half_lead(a: np.ndarray, rival: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Halve the difference, so that it has the range of a correlation."""
        return (pearson(a, b) - pearson(rival, b)) / 2

    return Interval(*(2 * end for end in _jackknife(half_lead, a, rival, b)))


def _jackknife(
    correlation: Callable[..., np.ndarray], *arrays: np.ndarray, least: float = 0.0
) -> Interval:
    """Correlate arrays [task, method, seed] by their ranks in each task, with an interval.

    In Fisher's z, that reaches at `least` so far to each side.
    """

    def rho(stacked: np.ndarray) -> float:
        by_task = stacked.reshape(*stacked.shape[:2], -1)
        return float(correlation(*rankdata(by_task, axis=-1).reshape(len(stacked), -1)))

    whole, n_methods = np.stack(arrays), arrays[0].shape[1]
    estimate = rho(whole)
    if n_methods < 3:
        return Interval(estimate, np.nan, np.nan)
    without_each = [rho(np.delete(whole, method, axis=2)) for method in range(n_methods)]
    z = np.arctanh(np.clip([estimate, *without_each], -_NEARLY_1, _NEARLY_1))
    half_width = stdtrit(n_methods - 1, 0.975) * np.sqrt(n_methods - 1) * z[1:].std()
    half_width = np.maximum(half_width, least)
    return Interval(estimate, *map(float, np.tanh([z[0] - half_width, z[0] + half_width])))


def association(iqd: np.ndarray, error: np.ndarray, groups: int, replicates: int) -> Interval:
    """Give the rank correlation of IQD and planning error [cell, seed], and its interval.

    A cell is a task and a method. Models are ranked within so many equal `groups` of neighbouring
    cells. A replicate redraws each cell's seeds, and ranks them anew.
    """

    def rho(both: np.ndarray) -> np.ndarray:
        """Correlate the two arrays [2, ..., cell, seed] by their ranks within each group."""
        ranks = rankdata(both.reshape(*both.shape[:-2], groups, -1), axis=-1)
        return pearson(*ranks.reshape(*both.shape[:-2], -1))

    both = np.stack([iqd, error])
    rng = np.random.default_rng(0)
    estimate = float(rho(both)) if iqd.size else np.nan
    if np.isnan(estimate):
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
