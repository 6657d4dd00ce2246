"""Tests of a `Sampled` task that report what is shown a few steps on, of what actions can move.

Contests tell continuous states apart only coarsely. These tests grade them, and need whatever
predicts the next observations, such as a velocity. What no action moves, they leave out.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qpwm.tasks.sampled.programs import Fork, Program, forks_of
from qpwm.tasks.sampled.simulator import Sampled, fitted

if TYPE_CHECKING:
    from qpwm.tasks.adapters.environment import Step

_STEPS = 4
_COUNT = 16
_FITTED, _EXPLAINED = 300, 0.9  # states, and the share of each number's variance in them


@dataclass(frozen=True)
class Glimpses:
    """Each holds the first or last action, and projects the next observation or its change."""

    directions: np.ndarray  # [G, X], on standardised observations
    offsets: np.ndarray  # [G]

    def chances(self, task: Sampled, held: list[Program], forks: list[Fork]) -> np.ndarray:
        """Give each test's mean outcome [G], which a logistic curve keeps between 0 and 1."""
        if not len(self.offsets):
            return self.offsets
        projected = _projected(self.directions, task, held, forks) - self.offsets
        return (0.5 + 0.5 * np.tanh(projected / 2)).mean(0)


def glimpses_for(task: Sampled, held: list[Program], forks: list[Fork]) -> Glimpses:
    """Choose directions among the entries that the held actions move, scaled on these forks."""
    shown = (np.array([_shown(task, program, fork) for program in held]) for fork in forks)
    moved = np.any([np.ptp(one, axis=0).any(0) for one in shown], 0)
    directions = np.random.default_rng(0).normal(size=(_COUNT * moved.any(), len(moved))) * moved
    projected = _projected(directions, task, held, forks)
    spread = np.where(np.ptp(projected, axis=0) > 0, projected.std(0), np.inf)
    return Glimpses(directions / spread[:, None], projected.mean(0) / spread)


def show_whole_state(
    task: Sampled, glimpses: Glimpses, held: list[Program], played: "list[list[Step]]"
) -> bool:
    """Say whether a linear map reads every number of the state from the glimpses and the clock."""
    env = task.session.env
    steps = [(time, step) for one in played for time, step in enumerate(one) if not step.ended]
    steps = steps[:: -(-len(steps) // _FITTED)]
    if len(steps) < 5 * _COUNT or not len(glimpses.offsets):
        return False
    described = []
    for _, step in steps:
        env.restore(env.copy(step.state))
        if not env.numeric:
            return False
        described.append(env.all_numbers())
    numbers = np.array([fitted(one, max(map(len, described))) for one in described])
    forks = [forks_of([step], 0, 1, _STEPS, 0)[0] for _, step in steps]
    clock = [(1, time) for time, _ in steps]
    inputs = np.hstack([_projected(glimpses.directions, task, held, forks), clock])
    errors = numbers - inputs @ np.linalg.lstsq(inputs, numbers)[0]
    varying = np.ptp(numbers, axis=0) > 0
    return bool((errors.var(0) <= (1 - _EXPLAINED) * numbers.var(0))[varying].all())


def _projected(
    directions: np.ndarray, task: Sampled, held: list[Program], forks: list[Fork]
) -> np.ndarray:
    """Give each fork's projections [forks, G]."""
    shown = np.array([[_shown(task, one, fork) for one in (held[0], held[-1])] for fork in forks])
    views = shown.reshape(len(forks), 4, -1)
    return (views[:, np.arange(len(directions)) % views.shape[1]] * directions).sum(2)


def _shown(task: Sampled, program: Program, fork: Fork) -> np.ndarray:
    """Give the next standardised observation, and how it changes in the steps after: [2, X]."""
    env, seen = task.session.env, []
    env.restore(env.copy(fork.start.state))
    for action, draw in zip(program.actions[:_STEPS].tolist(), fork.draws, strict=False):
        outcome = env.play(action, draw)
        seen.append(env.flat(outcome.seen))
        if outcome.terminated or outcome.truncated:
            break
    first, last = task.standardised(seen[0]), task.standardised(seen[-1])
    return np.array([first, (last - first) / max(1, len(seen) - 1)])
