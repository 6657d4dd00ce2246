"""What `ResponseLoss` predicts: the chances of tests' outcomes, at the cuts of each history."""

from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-9  # of a return, within which two actions are equal


class Targets(NamedTuple):
    steps: np.ndarray  # [B, C] the steps of `padded` at which each history was tested
    chances: np.ndarray  # [B, C, tests, outcomes]; all 0 for a test that was not run there


class Cuts(NamedTuple):
    """The targets of all histories, with each distinct result kept once."""

    steps: np.ndarray  # [H, C], the latest first
    results: np.ndarray  # [H, C] rows of `chances`; -1, which is its last, where there is none
    chances: np.ndarray  # [D + 1, tests, outcomes]


def regrets(returns: np.ndarray) -> np.ndarray:
    """Give how far each action falls short of the best [D, A], from returns [D, tails, A]."""
    means = returns.mean(1)
    best = np.fmax.reduce(means, 1, keepdims=True)
    return ((best - means) * (best - means > _ROUNDING * abs(best))).astype(np.float32)


def action_chances(regrets: np.ndarray) -> np.ndarray:
    """Make each action a test [D, A, 2], which the best ones pass. If all do, none counts as run.

    How far an action falls short is left out, or large stakes that need no memory would hide small
    ones that do.
    """
    outcomes = np.stack([regrets == 0, regrets > 0], -1)
    return (outcomes & outcomes[..., 1:].any(1, keepdims=True)).astype(np.float32)


def response_chances(responses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give responses [D, T, K] as chances that sum to each test's weight.

    If they are quantiles, each of those is a test of its own.
    """
    weights = np.broadcast_to(weights / weights.mean(), responses.shape[1])
    if np.allclose(responses.sum(-1), 1, atol=1e-3):
        return responses * weights[:, None]
    return (two_outcomes(responses) * weights[:, None, None]).reshape(len(responses), -1, 2)


def two_outcomes(shares: np.ndarray) -> np.ndarray:
    """Read shares as the chances of passing and of failing, on a new last axis."""
    shares = shares.clip(0, 1)
    return np.stack([shares, 1 - shares], -1)


def cuts_of(
    episodes: np.ndarray,
    lengths: np.ndarray,
    tested: tuple[np.ndarray, np.ndarray, np.ndarray],
    chances: np.ndarray,
) -> Cuts:
    """Give each history the tests that were run within it, in any history of its episode.

    `tested` lists each cut's episode, its step, and its row of `chances`.
    """
    span = int(max(lengths.max(), tested[1].max(initial=0) + 1))
    run = chances.sum((1, 2))[tested[2]] > 0
    places, first = np.unique((tested[0] * span + tested[1])[run], return_index=True)
    starts = np.searchsorted(places, episodes * span)
    stops = np.searchsorted(places, episodes * span + lengths)
    chosen = stops[:, None] - 1 - np.arange(max(1, (stops - starts).max()))
    chosen[chosen < starts[:, None]] = -1
    steps, results = np.r_[places % span, 0], np.r_[tested[2][run][first], -1]
    padded = np.concatenate([chances, np.zeros((1, *chances.shape[1:]))], dtype=np.float32)
    return Cuts(steps[chosen], results[chosen], padded)
