"""Play many episodes at once, and keep them end to end in flat arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qpwm.streams import uniform
from qpwm.tasks.distributions import choose
from qpwm.tasks.simulator import Simulator, next_legal

NO_ACTION = -1

# (time, episodes still running, their states, their emissions) -> their actions
Policy = Callable[[int, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class PackedHistories:
    """What an agent saw and did, and nothing else. History i is `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray  # [H + 1]
    observations: np.ndarray  # [steps, ...] emissions, which `look` turns into observations
    actions: np.ndarray  # [steps] the action that led to this observation, at first `no_actions`

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> tuple[list[int], list[int]]:
        """Give one history's observations, and the actions between them."""
        start, stop = self.offsets[index : index + 2]
        return self.observations[start:stop].tolist(), self.actions[start + 1 : stop].tolist()

    @property
    def lengths(self) -> np.ndarray:
        """The number of observations in each history [H]."""
        return np.diff(self.offsets)

    def prefixes(self, rows: np.ndarray, lengths: np.ndarray) -> "PackedHistories":
        """Give the first `lengths[i]` observations of history `rows[i]`, with their actions."""
        owner, time = ragged(lengths)
        steps = self.offsets[rows][owner] + time
        return PackedHistories(_offsets(lengths), self.observations[steps], self.actions[steps])


@dataclass(frozen=True)
class Episodes:
    """Whole episodes, end to end: what the agent saw and did, its rewards and the true states."""

    histories: PackedHistories
    rewards: np.ndarray  # [steps] received on arriving at this step
    terminal: np.ndarray  # [steps]; an episode that ran out of time has no terminal step
    states: np.ndarray  # [steps] privileged: for scoring and checks, never for a model

    @property
    def ended(self) -> np.ndarray:
        """Whether each episode [E] came to a terminal state, and did not run out of time."""
        return self.terminal[self.histories.offsets[1:] - 1]


@dataclass(frozen=True)
class Origins:
    """The true state that each history ended in, which is privileged information."""

    states: np.ndarray  # [H, ...] each history's true last state, for PH and the isolation audit


@dataclass(frozen=True)
class FrameCodes:
    """The VAE's codes for the frames of an image task, which give its filter a likelihood."""

    codes: np.ndarray  # [O, 32] the VAE's mean for each frame of the bank
    trained_on: np.ndarray  # the frames that it saw, as rows of the bank


def ragged(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sequences laid end to end, give each step's sequence and its time within that."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - _offsets(lengths)[owner]


def play(simulator: Simulator, policy: Policy, count: int, key: int) -> Episodes:
    """Play `count` episodes with a policy, until each ends or reaches the horizon.

    Episode i's start and noise depend on (key, i) alone, so policies meet matched episodes.
    """
    running = np.arange(count)
    states = simulator.reset(key, running)
    none = actions = no_actions(count, simulator.action_bounds.shape[1])
    rewards, steps = np.zeros(count), []
    for time in range(simulator.horizon + 1):
        seen, ended = simulator.observe(states, key, running, time), simulator.ended(states)
        steps.append((running, seen, actions.astype(none.dtype), rewards, ended, states))
        running, states = running[~ended], states[~ended]
        if time == simulator.horizon or len(running) == 0:
            break
        actions = policy(time, running, states, seen[~ended])
        if (legal := simulator.legal(states)) is not None:
            actions = next_legal(legal, actions)
        states, rewards = simulator.step(states, actions, key, running, time)

    owner, *columns = map(np.concatenate, zip(*steps, strict=True))
    by_episode = np.argsort(owner, kind="stable")
    seen, actions, rewards, ended, states = (column[by_episode] for column in columns)
    histories = PackedHistories(_offsets(np.bincount(owner)), seen, actions)
    return Episodes(histories, rewards.astype(np.float32), ended, states)


def _offsets(lengths: np.ndarray) -> np.ndarray:
    """Give where each of some sequences starts when laid end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths)])


def random_policy(n_actions: int, key: int) -> Policy:
    """Make a policy that chooses uniformly among `n_actions`, and heeds no masks."""
    return lambda time, episodes, *_: (uniform(key, episodes, time) * n_actions).astype(int)


def no_actions(count: int, size: int = 0) -> np.ndarray:
    """Give the placeholder actions before first observations: NO_ACTION, or vectors of zeros."""
    return np.zeros((count, size), np.float32) if size else np.full(count, NO_ACTION, np.int32)


def random_play(simulator: Simulator, key: int) -> Policy:
    """Make a policy that acts uniformly: among the legal choices, or within a vector's bounds."""
    size = simulator.action_bounds.shape[1]

    def act_uniformly(
        time: int, episodes: np.ndarray, states: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        if size:
            return (2 * uniform(key, episodes[:, None], time, range(size)) - 1).astype(np.float32)
        if (legal := simulator.legal(states)) is not None:
            return choose(legal, uniform(key, episodes, time))
        return random_policy(simulator.n_actions, key)(time, episodes, states, seen)

    return act_uniformly
