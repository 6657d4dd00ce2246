"""Collect histories from a compiled task, whose simulator plays many episodes at once."""

from typing import Any, NamedTuple

import numpy as np

from qpwm.collecting.expected import decisive_steps
from qpwm.collecting.forks.rows import DECISIVE
from qpwm.collecting.requested import RequestedTask
from qpwm.streams import stream, uniform
from qpwm.tasks.episodes import Episodes, PackedHistories, play, ragged, random_play
from qpwm.tasks.gym.replay_policy import policy_of


class Simulated(NamedTuple):
    histories: PackedHistories
    rewards: np.ndarray  # [H, L] the reward that came with each observation
    episodes: np.ndarray  # [H] the episode that each history is the beginning of


def simulated_histories(requested: RequestedTask, policy: Any, count: int, key: int) -> Simulated:
    """Play `count` episodes, and cut as many histories from them, none at a terminal step.

    A built-in task's are cut anywhere, as in the paper. Most of a custom task's are cut where the
    past may matter, since such steps can be rare; but ordinary tests are not about choices.
    """
    task, episodes = requested.task, np.arange(count)
    played = played_episodes(requested, policy, count, key)
    usable = played.histories.lengths - played.ended
    times = (uniform(stream(key, "cut"), episodes) * usable).astype(int)
    if task.custom and requested.tests == "control":
        rows = np.flatnonzero(uniform(stream(key, "decisive"), episodes) < DECISIVE)
        draws = uniform(stream(key, "decisions"), rows)
        if len(steps := decisive_steps(task.tables("Cutting at decisions"), played, draws)):
            episodes[rows], times[rows] = (part[steps] for part in ragged(played.histories.lengths))
    rewards, (row, time) = np.zeros((count, times.max() + 1), np.float32), ragged(times + 1)
    rewards[row, time] = played.rewards[played.histories.offsets[episodes[row]] + time]
    return Simulated(played.histories.prefixes(episodes, times + 1), rewards, episodes)


def played_episodes(requested: RequestedTask, policy: Any, count: int, key: int) -> Episodes:
    """Play at random or by a policy, and refuse tests that miss a reward which the policy earns."""
    simulator = requested.task.simulator
    if policy is None:
        return play(simulator, random_play(simulator, stream(key, "actions")), count, key)
    played = []
    for number in requested.stages("playing", range(count)):  # in turn: a policy may remember
        episode_key = stream(key, number)
        acting = policy_of(policy, "policy", requested.conventions, simulator, episode_key)
        if hasattr(policy, "reset") and not isinstance(policy, type):
            policy.reset()
        played.append(episode := play(simulator, acting, 1, episode_key))
        requested.task.check_reward(float(episode.rewards[1:].max()), episode_key)
    columns = (
        (e.histories.observations, e.histories.actions, e.rewards, e.terminal, e.states)
        for e in played
    )
    seen, actions, *rest = map(np.concatenate, zip(*columns, strict=True))
    offsets = np.cumsum([0, *(len(episode.rewards) for episode in played)])
    return Episodes(PackedHistories(offsets, seen, actions), *rest)
