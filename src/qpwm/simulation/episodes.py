"""Play many episodes at once on tables, and keep them end to end in flat arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qpwm.simulation.streams import uniform
from qpwm.simulation.tables import Tables

NO_ACTION = -1
_TRANSITION, _EMISSION = 0, 1

# (time, episodes still running, their states, their observation indices) -> their actions
Policy = Callable[[int, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Histories:
    """What an agent saw and did, and nothing else. History i is `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray  # [H + 1]
    observations: np.ndarray  # [steps] indices into the observation bank
    actions: np.ndarray  # [steps] the action that led to this observation, at first NO_ACTION

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> tuple[list[int], list[int]]:
        """One history's observations, and the actions between them."""
        start, stop = self.offsets[index : index + 2]
        return self.observations[start:stop].tolist(), self.actions[start + 1 : stop].tolist()

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def prefixes(self, rows: np.ndarray, lengths: np.ndarray) -> "Histories":
        owner, time = ragged(lengths)
        steps = self.offsets[rows][owner] + time
        return Histories(_offsets(lengths), self.observations[steps], self.actions[steps])


@dataclass(frozen=True)
class Episodes:
    histories: Histories
    rewards: np.ndarray  # [steps] received on arriving at this step
    terminal: np.ndarray  # [steps]; an episode that ran out of time has no terminal step
    states: np.ndarray  # [steps] privileged: for scoring and checks, never for a model


def ragged(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sequences laid end to end: each step's sequence, and its time within it."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - _offsets(lengths)[owner]


def play(tables: Tables, policy: Policy, count: int, key: int) -> Episodes:
    """Episode i's start and noise depend on (key, i) alone, so policies meet matched episodes."""
    shape = count, tables.horizon + 1
    states, observations = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    actions, rewards = np.full(shape, NO_ACTION, np.int32), np.zeros(shape, np.float32)
    lengths = np.zeros(count, np.int64)

    running = np.arange(count)
    state = tables.start.draw(np.zeros_like(running), uniform(key, running, 0, _TRANSITION))
    for time in range(tables.horizon + 1):
        states[running, time] = state
        observations[running, time] = tables.emission.draw(
            state, uniform(key, running, time, _EMISSION)
        )
        lengths[running] += 1
        goes_on = ~tables.terminal[state]
        running, state = running[goes_on], state[goes_on]
        if time == tables.horizon or len(running) == 0:
            break
        action = policy(time, running, state, observations[running, time])
        actions[running, time + 1] = action
        rewards[running, time + 1] = tables.reward[state, action]
        state = tables.transition.draw(
            state * tables.n_actions + action, uniform(key, running, time + 1, _TRANSITION)
        )

    steps = ragged(lengths)
    histories = Histories(_offsets(lengths), observations[steps], actions[steps])
    return Episodes(histories, rewards[steps], tables.terminal[states[steps]], states[steps])


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])
