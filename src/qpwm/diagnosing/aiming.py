"""Rate an agent's steps by how much a fork there is likely to show.

A rating goes by what a step shows, and not by what followed it. Forks before real rewards would
meet the agent mostly where it was about to be right.
"""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.rows import stacked_frames
from qpwm.collecting.forks.trials import event_distances
from qpwm.diagnosing.playing import Played
from qpwm.scoring.summaries import reduced_frames

_FITTED = 5000  # steps


class Aim:
    """Ratings [N] of all steps of these episodes, in order, with a mean of 1 or of 0."""

    def __init__(self, player: Player, episodes: list[Played]) -> None:
        frames = [frame for episode in episodes for frame in episode.frames]
        shown = reduced_frames(stacked_frames(frames, player.observations.size))
        self._present = np.c_[shown, np.concatenate([np.arange(len(one)) for one in episodes])]
        self._episodes = episodes

    def near_events(self) -> np.ndarray:
        """Rate the steps that look as if an unusual reward, or the episode's end, were near."""
        nearness = 1 / np.concatenate(list(map(event_distances, self._episodes)))
        rows = np.arange(len(nearness))
        return _relative(self._predicted(rows, nearness.clip(0) ** 2, leaf=16))

    def like_choices(self, rows: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """Rate the steps that look like those of `rows` whose `returns` [rows, A] differ most."""
        ranges = np.nanmax(returns, 1) - np.nanmin(returns, 1)
        return _relative(self._predicted(rows, ranges, leaf=1))

    def uncertain(self, rows: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """Rate the steps at which `returns` [rows, A] vary though the present looks the same."""
        centred = np.nan_to_num(returns - np.nanmean(returns, 1, keepdims=True))
        sizes = np.linalg.norm(centred, axis=1)
        predicted = self._predicted(rows, np.c_[centred, sizes], leaf=4)
        return _relative((predicted[:, -1] - np.linalg.norm(predicted[:, :-1], axis=1)).clip(0))

    def _predicted(self, rows: np.ndarray, targets: np.ndarray, leaf: int) -> np.ndarray:
        """Predict the targets of these steps at all steps, from the observation and the clock."""
        some = np.random.default_rng(0).permutation(len(rows))[:_FITTED]
        trees = ExtraTreesRegressor(8, min_samples_leaf=leaf, random_state=0)
        return trees.fit(self._present[rows[some]], targets[some]).predict(self._present)


def drawn(ratings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put steps in a random order, in which a step's chance to come next follows its rating."""
    return np.argsort(rng.exponential(size=len(ratings)) / ratings)


def _relative(ratings: np.ndarray) -> np.ndarray:
    return ratings / (ratings.mean() or 1)
