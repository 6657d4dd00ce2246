"""Tests of a `Sampled` task that report what is shown a few steps on, of what actions can move.

Contests tell continuous states apart only coarsely. These tests grade them, and need whatever
predicts the next observations, such as a velocity. What no action moves, they leave out.
"""

from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from qpwm.tasks.sampled.programs import Fork, forks_of, held_actions, observations_of
from qpwm.tasks.sampled.simulator import Sampled, resized

if TYPE_CHECKING:
    from qpwm.tasks.gym.environment import Step

_STEPS = 4  # for which a glimpse holds its action
_COUNT = 16  # glimpses
_GRADES = 12  # values that an entry must take; one with fewer is a flag or a place
_FITTED, _EXPLAINED = 600, 0.8  # states, and the share of each number's variance in them


@dataclass(frozen=True)
class Glimpses:
    """Tests that hold an action, and report a projection of the next observation or its change.

    The action is the first or the last of `held_actions`.
    """

    directions: np.ndarray  # [G, X], on standardised observations
    offsets: np.ndarray  # [G]

    def chances(self, simulator: Sampled, forks: list[Fork]) -> np.ndarray:
        """Give each test's mean outcome [G], which a logistic curve keeps between 0 and 1."""
        if not len(self.offsets):
            return self.offsets
        projected = _projected(self.directions, simulator, forks) - self.offsets
        return (0.5 + 0.5 * np.tanh(projected / 2)).mean(0)


def glimpses_for(simulator: Sampled, forks: list[Fork]) -> Glimpses:
    """Design a task's glimpses: random directions among the continuous entries that actions move.

    They are scaled on these forks. If actions move no such entry, there are no glimpses.
    """
    moved, firsts = np.zeros(len(simulator.mean), bool), []
    for fork in forks:
        shown = np.array(
            [_shown(simulator, action, fork) for action in held_actions(simulator).tolist()]
        )
        moved |= np.ptp(shown, axis=0).any(0)
        firsts.append(shown[0, 0])
    moved &= (np.diff(np.sort(firsts, axis=0), axis=0) > 0).sum(0) >= _GRADES
    count = _COUNT if moved.any() else 0
    directions = np.random.default_rng(0).normal(size=(count, len(moved))) * moved
    projected = _projected(directions, simulator, forks)
    spread = np.where(np.ptp(projected, axis=0) > 0, projected.std(0), np.inf)
    return Glimpses(directions / spread[:, None], projected.mean(0) / spread)


def show_whole_state(simulator: Sampled, glimpses: Glimpses, played: "list[list[Step]]") -> bool:
    """Say whether every number of the state can be read from the glimpses and the clock.

    A number may be read by a linear map or from its nearest neighbours, and as itself or as an
    angle. It is read in episodes that were not fitted on, since a cue stays the same within one.
    """
    from sklearn.linear_model import LinearRegression  # training needs no scikit-learn
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.neighbors import KNeighborsRegressor

    env = simulator.session.env
    moments = [
        (episode, time) for episode, steps in enumerate(played) for time in range(len(steps) - 1)
    ]
    episodes, times = np.transpose(moments[:: ceil(len(moments) / _FITTED)])
    if len(times) < 5 * _COUNT or not len(glimpses.offsets):
        return False
    described, forks = [], []
    for step in (played[episode][time] for episode, time in zip(episodes, times, strict=True)):
        env.restore(env.copy(step.state))
        if not env.numeric:
            return False
        described.append(env.all_numbers())
        forks += forks_of([step], 0, 1, _STEPS, 0)
    numbers = np.array([resized(state, max(map(len, described))) for state in described])
    if not (numbers := numbers[:, np.ptp(numbers, axis=0) > 0]).size:
        return False
    targets = np.hstack([numbers, np.cos(numbers), np.sin(numbers)])
    shown = _projected(glimpses.directions, simulator, forks)
    readers = (LinearRegression(), np.c_[shown, times]), (KNeighborsRegressor(3), shown)
    errors = [
        targets - cross_val_predict(reader, inputs, targets, groups=episodes, cv=GroupKFold(4))
        for reader, inputs in readers
    ]
    read = np.square(errors).mean(1).min(0) <= (1 - _EXPLAINED) * targets.var(0)
    itself, cosine, sine = np.split(read, 3)
    return bool((itself | (cosine & sine)).all())


def _projected(directions: np.ndarray, simulator: Sampled, forks: list[Fork]) -> np.ndarray:
    """Play each fork, and project what it shows onto each glimpse's direction: [forks, G]."""
    actions = held_actions(simulator)[[0, -1]].tolist()
    shown = np.array([[_shown(simulator, action, fork) for action in actions] for fork in forks])
    views = shown.reshape(len(forks), 4, -1)
    return (views[:, np.arange(len(directions)) % views.shape[1]] * directions).sum(2)


def _shown(simulator: Sampled, action: Any, fork: Fork) -> np.ndarray:
    """Hold an action, and give the next observation and its mean change in later steps: [2, X]."""
    seen = observations_of(simulator, fork.start, 0, [action] * _STEPS, fork.draws)[0]
    return np.array([seen[0], (seen[-1] - seen[0]) / max(1, len(seen) - 1)])
