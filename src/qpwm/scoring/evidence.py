"""Means and shares of what is gained at decisions, with intervals that redraw whole episodes."""

from typing import NamedTuple

import numpy as np

_EVIDENT = 3.0  # standard errors by which a gain must pass 0 to count
_REDRAWS = 1000
_WIDER = 1.3  # than for independent episodes: each fold is judged by a fit to the other folds


class Estimate(NamedTuple):
    """A figure, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


class Evidence:
    """Judges gains [D] at decisions, of which those of one episode are alike."""

    def __init__(self, episodes: np.ndarray, noticeable: float = 0.0) -> None:
        """`episodes` [D] are the decisions'. A mean gain below `noticeable` shows nothing."""
        self._groups, self._noticeable = np.unique(episodes, return_inverse=True)[1], noticeable
        self.n_episodes = len(set(self._groups))

    def evident(self, gains: np.ndarray) -> bool:
        """Say whether gains are clearly above 0, and large enough to matter."""
        return bool(gains.mean() > max(_EVIDENT * self._error(gains), self._noticeable))

    def mean(self, gains: np.ndarray) -> Estimate:
        """Estimate the mean gain."""
        mean, margin = float(gains.mean()), 1.96 * self._error(gains)
        return Estimate(mean, mean - margin, mean + margin)

    def share(self, gains: np.ndarray, ceiling: np.ndarray, whole: float) -> Estimate:
        """Estimate the mean gain as a share of `whole`, which is about the mean of `ceiling`."""
        chances = np.full(self.n_episodes, 1 / self.n_episodes)
        draws = np.random.default_rng(0).multinomial(self.n_episodes, chances, _REDRAWS)
        earned, possible = (draws @ np.bincount(self._groups, part) for part in (gains, ceiling))
        shares = earned / possible.clip(1e-9 * whole)
        low, middle, high = np.quantile(shares, [0.025, 0.5, 0.975]).tolist()
        low, high = (middle + _WIDER * (end - middle) for end in (low, high))
        share = float(gains.mean()) / whole
        return Estimate(share, min(low, share), max(min(high, 1), share))

    def _error(self, gains: np.ndarray) -> float:
        """Give the standard error of the mean gain."""
        by_episode = np.bincount(self._groups, gains - gains.mean())
        return _WIDER * float(np.linalg.norm(by_episode)) / len(gains)
