"""What forks would give in a finite task, worked out from its tables and the exact beliefs."""

import numpy as np

from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, PackedHistories
from qpwm.tasks.finite.simulator import Tabular, as_matrix
from qpwm.tasks.task import Task
from qpwm.tasks.values import DISCOUNT, ROUNDING


def state_returns(tables: Tabular) -> np.ndarray:
    """Give each action's expected return [S, A] when random play follows it, for one horizon.

    Tables have no clock, so the return is discounted. An action that masks forbid has NaN.
    """
    onward = tables.transition_matrix()
    legal = tables.legal(np.arange(tables.n_states))
    legal = np.ones(tables.reward.shape, bool) if legal is None else legal
    chances = legal / np.maximum(legal.sum(1, keepdims=True), 1)
    returns = tables.reward.astype(float)
    for _ in range(tables.horizon):
        values = (chances * returns).sum(1)
        returns = tables.reward + DISCOUNT * (onward @ values).reshape(returns.shape)
    return np.where(legal, returns, np.nan)


def expected_arrays(
    tables: Tabular, histories: PackedHistories, posteriors: Categoricals, episodes: np.ndarray
) -> dict[str, np.ndarray]:
    """Give the arrays of an export that hold each action's expected return under each belief.

    A history is no decision, and has NaN, if its last observation alone shows a best action.
    """
    by_state = state_returns(tables)
    returns = _below_best(as_matrix(posteriors, tables.n_states) @ by_state)[:, None]
    shows = tables.emission_matrix()[running := np.flatnonzero(~tables.terminal)]
    ever_worse = shows.T @ (_below_best(by_state)[running] != 0)  # [O, A]
    last = histories.observations[histories.offsets[1:] - 1]
    returns[~ever_worse[last].all(1)] = np.nan
    return {"returns": returns, "twinned": np.zeros(len(returns), bool), "episodes": episodes}


def exact_arrays(task: Task, histories: PackedHistories) -> dict[str, np.ndarray]:
    """Give `expected_arrays` of histories from separate episodes, if the task is finite."""
    if not len(task.simulator.observations):
        return {}
    episodes = np.arange(len(histories))
    return expected_arrays(task.tables("Returns"), histories, task.posteriors(histories), episodes)


def decisive_steps(tables: Tabular, played: Episodes, draws: np.ndarray) -> np.ndarray:
    """Choose steps of these episodes, one for each draw in [0, 1), where the past may matter.

    A step's chance depends on its observation alone: it is what the best action for that
    observation loses against the best for the true state. It gives none if nothing is lost.
    """
    running = np.flatnonzero(~played.terminal)
    seen = played.histories.observations[running]
    returns = np.nan_to_num(_below_best(state_returns(tables))[played.states[running]], nan=-np.inf)
    totals = np.zeros((len(tables.observations), tables.n_actions))
    np.add.at(totals, seen, returns)
    losses = np.nan_to_num(-totals.max(1), posinf=0)[seen] / np.bincount(seen)[seen]
    if not losses.any():
        return running[:0]
    return running[np.searchsorted(losses.cumsum() / losses.sum(), draws, "right")]


def _below_best(returns: np.ndarray) -> np.ndarray:
    """Subtract each row's best return, and take a difference that is only rounding for none."""
    best = np.fmax.reduce(returns, axis=1, keepdims=True)
    return np.where(best - returns <= ROUNDING * np.abs(best), 0, returns - best)
