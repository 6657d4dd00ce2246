"""What an oracle gives: action values, and beliefs that have both those and their responses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.simulator import frame_name

DISCOUNT = 0.99  # of every oracle, whatever the models are trained with
ROUNDING = 1e-9  # two values are equal if they differ by no greater share
MAX_VALUED = 2000  # beliefs whose every pair is searched


@dataclass(frozen=True)
class ActionValues:
    """The value of each action after each history or belief, and how well the oracle converged."""

    values: np.ndarray  # [histories or beliefs, A]
    iterations: int
    residual: float  # the largest change in the last iteration


def min_max_scaled(values: np.ndarray) -> np.ndarray:
    """Scale values to run from 0 to 1. If all are equal, they become 0."""
    return (values - values.min()) / (np.ptp(values) or 1)


class Valued(NamedTuple):
    """Beliefs with both their responses and their action values, on which tests are checked."""

    profiles: Profiles
    values: ActionValues
    oracle: Literal["exact", "point-based", "monte-carlo", "random-policy"]
    history: Callable[[int], list[str]] = lambda _: []  # observations, with the actions between
    actions: Sequence[str] = ()  # their names
    # Of a custom task: the oracle's likely error in each action's loss against the best one.
    error: np.ndarray | None = None


def sampled_values(returns: np.ndarray) -> tuple[ActionValues, np.ndarray]:
    """Estimate action values from returns [H, A, n], in which the actions share their luck.

    It also gives the likely error [H, A] of each action's loss against the best one.
    """
    from scipy.stats import t  # training needs no scipy

    values, n = returns.mean(2), returns.shape[2]
    losses = returns[range(len(returns)), values.argmax(1)][:, None] - returns
    error = t.isf(1e-3, n - 1) * losses.std(2, ddof=1) / n**0.5 if n > 1 else np.inf
    return ActionValues(values, 1, np.nan), error + ROUNDING * np.abs(values.max(1, keepdims=True))


def at_most(count: int, key: int) -> np.ndarray:
    """Choose up to `MAX_VALUED` of `count` rows at random, and give them in order."""
    return np.sort(np.random.default_rng(key).permutation(count)[:MAX_VALUED])


def told_history(
    histories: PackedHistories, action_names: Sequence[str] | None, row: int
) -> list[str]:
    """Name each observation of one history, with the actions between them, for a report.

    Without `action_names`, the actions are vectors, and are named by their numbers.
    """
    observations, actions = histories[row]
    seen = [frame_name(np.array(frame)) for frame in observations]
    taken = [action_names[a] if action_names else frame_name(np.array(a)) for a in actions]
    return [seen[0], *(name for step in zip(taken, seen[1:], strict=True) for name in step)]
