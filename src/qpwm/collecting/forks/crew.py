"""Run the trials of many episodes, in this process or in one process for each core."""

import pickle
from collections.abc import Callable, Iterator
from functools import lru_cache
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np
from joblib import Parallel, cpu_count, delayed

from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.trials import Rules, Trial

Method = Callable[[Player, Rules, int], Trial]
_WORTH_WORKERS = 3  # seconds of expected work; starting them takes about one
_SHARES = 2  # of a round for each worker, so that none waits long for another


class Crew:
    """Plays episodes by their numbers. Who plays one makes no difference to its trial."""

    def __init__(self, player: Player, make: Callable[[], Any] | None = None) -> None:
        """`make` gives another environment like the player's. Without it there are no workers."""
        self.player, self.workers = player, 1
        self._seconds, self._cost = 0.0, 0
        try:
            self._recipe: bytes | None = cloudpickle.dumps((player.name, make)) if make else None
        except Exception:  # then this process plays alone
            self._recipe = None

    def expected_seconds(self, cost: int) -> float:
        """Estimate the time of so many steps on one core, from those played here so far."""
        return cost * self._seconds / max(self._cost, 1)

    def hire(self, cost: int, method: Method, rules: Rules, first: Trial) -> None:
        """Start workers if `cost` steps are worth it, and if a worker repeats the trial `first`."""
        if self.workers > 1 or not self._recipe or self.expected_seconds(cost) < _WORTH_WORKERS:
            return
        self.workers = cpu_count()
        try:
            (again,) = self.trials(method, rules, range(1))
            alike = again.episode.frames == first.episode.frames
            alike &= again.episode.rewards == first.episode.rewards
        except Exception:  # such as a class that only this process can import
            alike = False
        if not alike:
            self.workers, self._recipe = 1, None

    def trials(self, method: Method, rules: Rules, numbers: range) -> Iterator[Trial]:
        """Give the trials of these episodes, in order."""
        if self.workers == 1:
            for number in numbers:
                began = perf_counter()
                trial = _trial(method, self.player, rules, number)
                self._seconds += perf_counter() - began
                self._cost += trial.cost
                yield trial
            return
        shares = np.array_split(numbers, min(len(numbers), _SHARES * self.workers))
        jobs = (delayed(_work)(self._recipe, method, rules, share.tolist()) for share in shares)
        for done in Parallel(self.workers, max_nbytes=None, batch_size=1)(jobs):
            yield from done


def _work(recipe: bytes, method: Method, rules: Rules, numbers: list[int]) -> list[Trial]:
    player = _player(recipe)
    return [_trial(method, player, rules, number) for number in numbers]


def _trial(method: Method, player: Player, rules: Rules, number: int) -> Trial:
    """Give an episode's trial, without the second copy of its observations that a policy saw."""
    trial = method(player, rules, number)
    trial.episode.observations.clear()
    return trial


@lru_cache(maxsize=1)
def _player(recipe: bytes) -> Player:
    """Make a worker's environment, once for all the rounds."""
    name, make = pickle.loads(recipe)
    return Player(name, make())
