"""The offline data: replay from a mix of behaviours, and histories from a random policy."""

import numpy as np

from qpwm.errors import QpwmError
from qpwm.streams import stream, uniform
from qpwm.tasks.distributions import choose
from qpwm.tasks.episodes import (
    Episodes,
    Origins,
    PackedHistories,
    Policy,
    play,
    random_play,
)
from qpwm.tasks.settings import HistorySettings, ReplaySettings
from qpwm.tasks.simulator import Simulator
from qpwm.tasks.task import Task

_HELDOUT_OVERSAMPLING = (4, 32)  # episodes played per held-out history wanted, by attempt


def behaviour_shares(n_experts: int, settings: ReplaySettings) -> np.ndarray:
    """Give each behaviour's share of the replay: first random play's, then each noisy expert's."""
    return np.array([settings.random_share] + [(1 - settings.random_share) / n_experts] * n_experts)


def behave(
    simulator: Simulator, experts: np.ndarray, epsilon: float, which: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Give the action chances [n, A] of behaviour `which[i]` in `states[i]`.

    Behaviour 0 is random play. Each other is an expert that acts at random with chance `epsilon`.
    """
    random = 1 / simulator.n_actions
    noisy = (1 - epsilon) * simulator.expert_policy(experts, which - 1, states) + epsilon * random
    return np.where(which[:, None] == 0, random, noisy)


def play_behaviours(
    simulator: Simulator,
    experts: np.ndarray,
    settings: ReplaySettings,
    count: int,
    seed: int,
    part: str,
    custom: Policy | None = None,
) -> Episodes:
    """Play `count` episodes, each by random play or by a noisy expert, in the settings' shares.

    Each episode's behaviour is drawn apart from its start, so actions cannot leak a goal. A
    `custom` policy takes the place of the experts.
    """
    draws = uniform(stream(seed, "replay", part, "behaviour"), np.arange(count))
    which = choose(behaviour_shares(len(experts), settings)[None], draws)
    key = stream(seed, "replay", part, "actions")

    def pick_choices(
        time: int, episodes: np.ndarray, states: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        """Act by each episode's behaviour, where actions are choices."""
        chances = behave(simulator, experts, settings.epsilon, which[episodes], states)
        if custom and len(led := np.flatnonzero(which[episodes])):
            chances[led] = settings.epsilon / simulator.n_actions
            chances[led, custom(time, episodes[led], states[led], seen[led])] += (
                1 - settings.epsilon
            )
        if (legal := simulator.legal(states)) is not None:
            chances *= legal
        return choose(chances, uniform(key, episodes, time))

    def pick_vectors(
        time: int, episodes: np.ndarray, states: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        """Act by each episode's behaviour, where actions are vectors."""
        actions = random_play(simulator, key)(time, episodes, states, seen)
        if custom and len(led := np.flatnonzero(which[episodes])):
            chosen = custom(time, episodes[led], states[led], seen[led])
            obeyed = uniform(stream(key, "epsilon"), episodes[led], time) >= settings.epsilon
            actions[led[obeyed]] = chosen[obeyed]
        return actions

    acting = pick_vectors if simulator.action_bounds.size else pick_choices
    return play(simulator, acting, count, stream(seed, "replay", part))


def collect_replay(
    task: Task, settings: ReplaySettings, seed: int, part: str, custom: Policy | None = None
) -> Episodes:
    """Play the episodes that models train on, or validate on, as `part` says."""
    full_size = {"train": task.train_episodes, "validation": task.validation_episodes}[part]
    count = max(1, round(full_size * settings.fraction))
    return play_behaviours(task.simulator, task.experts, settings, count, seed, part, custom)


def collect_histories(
    simulator: Simulator, settings: HistorySettings, seed: int
) -> tuple[PackedHistories, PackedHistories, Origins]:
    """Draw training and held-out histories that never coincide, and their true last states."""
    train, states = random_histories(simulator, settings.train, stream(seed, "histories", "train"))
    known = {_as_bytes(train, i) for i in range(len(train))}
    for oversampling in _HELDOUT_OVERSAMPLING:
        count = oversampling * settings.heldout
        pool, pool_states = random_histories(simulator, count, stream(seed, "histories", "heldout"))
        fresh = np.flatnonzero([_as_bytes(pool, i) not in known for i in range(count)])
        if len(fresh) >= settings.heldout:
            rows = fresh[: settings.heldout]
            origins = Origins(np.concatenate([states, pool_states[rows]]))
            return train, pool.prefixes(rows, pool.lengths[rows]), origins
    raise QpwmError(
        f"Only {len(fresh)} of {count} random histories differ from every training history. "
        "Lower histories.train or histories.heldout."
    )


def random_histories(
    simulator: Simulator, count: int, key: int
) -> tuple[PackedHistories, np.ndarray]:
    """Play `count` episodes at random, and give a history from each and its true last state.

    Each is cut at a uniformly drawn step that is not terminal.
    """
    policy = random_play(simulator, stream(key, "actions"))
    episodes = play(simulator, policy, count, key)
    whole, rows = episodes.histories, np.arange(count)
    usable = whole.lengths - episodes.ended
    cut = (uniform(stream(key, "cut"), rows) * usable).astype(int)
    return whole.prefixes(rows, cut + 1), episodes.states[whole.offsets[:-1] + cut]


def _as_bytes(histories: PackedHistories, index: int) -> bytes:
    """Give one history's observations and actions as bytes, by which equal ones are found."""
    steps = slice(*histories.offsets[index : index + 2])
    return histories.observations[steps].tobytes() + histories.actions[steps].tobytes()
