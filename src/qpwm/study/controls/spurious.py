"""Appendix E.2: coordinates that follow a meaningless tag, and not the value of a history.

The paper does not define its 5,000 statistics. Each of ours scores one outcome drawn from one
test's response, and adds the history's tag times a random strength. Most pass the paper's two
thresholds, even ones that tell the goal, so the 500 least correlated with any action's Q* are kept.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from qpwm.errors import QpwmError
from qpwm.streams import stream, uniform
from qpwm.tasks.responses.profiles import Profiles

CANDIDATES, KEPT = 5000, 500
MAX_VALUE_RHO, MIN_TAG_RHO = 0.05, 0.3
_AT_ONCE = 250


class Statistics:
    """The candidate statistics of some histories, computed when they are indexed.

    Statistic k of a history scores the outcome of one rollout of test k mod T, plus its tag. A
    synthetic episode seed fixes the tag and which outcome is drawn from the cached response. It
    touches no environment. Nothing but this sum would tie the tag to a trajectory.
    """

    def __init__(self, profiles: Profiles, data_seed: int, part: str) -> None:
        self._cumulative = profiles.targets().cumsum(2)[..., :-1]
        self._seeds = stream(data_seed, "episode seeds", part)
        self._key = stream(data_seed, "scores")
        self.tags = uniform(stream(self._seeds, "tag"), range(len(profiles)))

    def __getitem__(self, which: np.ndarray) -> np.ndarray:
        """Compute the statistics with these numbers for every history, as [H, len(which)]."""
        n_histories, n_tests, _ = self._cumulative.shape
        draws = uniform(self._seeds, np.c_[:n_histories], which)
        outcomes = (self._cumulative[:, which % n_tests] <= draws[..., None]).sum(2)
        strengths = uniform(stream(self._key, "strength"), which)
        return uniform(self._key, which, outcomes) + strengths * self.tags[:, None]


class Coordinates(NamedTuple):
    """The statistics that were kept as spurious coordinates, and how many could have been."""

    which: np.ndarray  # [KEPT] of the statistics
    qualified: int  # of all CANDIDATES


def select_coordinates(statistics: Statistics, values: np.ndarray) -> Coordinates:
    """Choose the statistics that follow the tag and not the training histories' Q* [H, A].

    Every goal is worth about the same, so the thresholds pass statistics that tell the goal. Of
    those that pass, the ones kept are the least correlated with any one action's value.
    """
    against = np.column_stack([values.max(1), statistics.tags, values])
    blocks = np.arange(CANDIDATES).reshape(-1, _AT_ONCE)
    rho = np.concatenate([_absolute_rho(statistics[which], against) for which in blocks])
    (passed,) = np.nonzero((rho[:, 0] < MAX_VALUE_RHO) & (rho[:, 1] > MIN_TAG_RHO))
    passed = passed[np.argsort(rho[passed, 2:].max(1), kind="stable")]
    if len(passed) < KEPT:
        raise QpwmError(
            f"Only {len(passed)} of {CANDIDATES:,} statistics follow the tag and not the value, "
            f"and {KEPT} are needed. Raise histories.train."
        )
    return Coordinates(passed[:KEPT], len(passed))


def scaled(coordinates: np.ndarray) -> np.ndarray:
    """Scale coordinates [H, n] so that their L1 distance is the paper's nu.

    Each runs from 0 to 1 over these histories, and is then divided by n.
    """
    return (coordinates - coordinates.min(0)) / np.ptp(coordinates, axis=0) / coordinates.shape[1]


def validation(coordinates: np.ndarray, tags: np.ndarray, values: np.ndarray) -> dict[str, float]:
    """Summarise how coordinates [H, n] correlate with the tag, and with every action's value."""
    with_tag = _absolute_rho(coordinates, tags[:, None])[:, 0]
    with_values = _absolute_rho(coordinates, values).max(1)
    return {
        "spurious_tag_rho_median": float(np.median(with_tag)),
        "spurious_tag_share_above": float(np.mean(with_tag > MIN_TAG_RHO)),
        "spurious_q_rho_median": float(np.median(with_values)),
        "spurious_q_rho_p95": float(np.quantile(with_values, 0.95)),
        "spurious_q_share_below": float(np.mean(with_values < 0.1)),
    }


def _absolute_rho(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give |Spearman's rho| of each first column with each second; 0 where one is constant."""
    a, b = (rankdata(x.T, axis=1) - (len(x) + 1) / 2 for x in (first, second))
    sizes = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return np.abs(a @ b.T) / np.where(sizes > 0, sizes, 1)
