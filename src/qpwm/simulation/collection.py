"""The offline data: replay from a mix of behaviours, and histories from a random policy."""

import numpy as np

from qpwm.errors import QpwmError
from qpwm.settings import HistorySettings, ReplaySettings
from qpwm.simulation.episodes import Episodes, Histories, Policy, play
from qpwm.simulation.streams import stream, uniform
from qpwm.simulation.tables import Tables, choose
from qpwm.simulation.task import Task

_HELDOUT_OVERSAMPLING = (4, 32)  # episodes played per held-out history wanted, by attempt


def behaviours(experts: np.ndarray, settings: ReplaySettings) -> tuple[np.ndarray, np.ndarray]:
    """The policies [P, S, A] that play the replay, and each one's share of the episodes [P]."""
    n_experts, n_states, n_actions = experts.shape
    random = np.full((1, n_states, n_actions), 1 / n_actions)
    noisy = (1 - settings.epsilon) * experts + settings.epsilon * random
    shares = [settings.random_share] + [(1 - settings.random_share) / n_experts] * n_experts
    return np.concatenate([random, noisy]), np.array(shares)


def collect_replay(task: Task, settings: ReplaySettings, seed: int, part: str) -> Episodes:
    """Each episode's behaviour is drawn apart from its start, so actions cannot leak a goal."""
    full_size = {"train": task.train_episodes, "validation": task.validation_episodes}[part]
    count = max(1, round(full_size * settings.fraction))
    policies, shares = behaviours(task.experts, settings)
    draws = uniform(stream(seed, "replay", part, "behaviour"), np.arange(count))
    behaviour = choose(shares[None], draws)
    key = stream(seed, "replay", part, "actions")

    def policy(time: int, episodes: np.ndarray, states: np.ndarray, _: np.ndarray) -> np.ndarray:
        return choose(policies[behaviour[episodes], states], uniform(key, episodes, time))

    return play(task.tables, policy, count, stream(seed, "replay", part))


def random_policy(n_actions: int, key: int) -> Policy:
    return lambda time, episodes, *_: (uniform(key, episodes, time) * n_actions).astype(int)


def collect_histories(
    tables: Tables, settings: HistorySettings, seed: int
) -> tuple[Histories, Histories]:
    """Training and held-out histories, from other episodes and never the same sequence."""
    train = _random_histories(tables, settings.train, stream(seed, "histories", "train"))
    known = {_content(train, i) for i in range(len(train))}
    for oversampling in _HELDOUT_OVERSAMPLING:
        count = oversampling * settings.heldout
        pool = _random_histories(tables, count, stream(seed, "histories", "heldout"))
        fresh = np.flatnonzero([_content(pool, i) not in known for i in range(count)])
        if len(fresh) >= settings.heldout:
            rows = fresh[: settings.heldout]
            return train, pool.prefixes(rows, pool.lengths[rows])
    raise QpwmError(
        f"Only {len(fresh)} of {count} random histories differ from every training history. "
        "Lower histories.train or histories.heldout."
    )


def _random_histories(tables: Tables, count: int, key: int) -> Histories:
    """One history per episode, cut at a uniformly drawn step that is not terminal."""
    episodes = play(tables, random_policy(tables.n_actions, stream(key, "actions")), count, key)
    whole, rows = episodes.histories, np.arange(count)
    usable = whole.lengths - episodes.terminal[whole.offsets[1:] - 1]
    return whole.prefixes(rows, 1 + (uniform(stream(key, "cut"), rows) * usable).astype(int))


def _content(histories: Histories, index: int) -> tuple[int, ...]:
    observations, actions = histories[index]
    return (*observations, *actions)
