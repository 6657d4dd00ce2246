"""Fork an agent's episodes: what would each action have earned, had the agent then played on?"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.rows import stacked_frames
from qpwm.collecting.forks.trials import (
    MOST_FORKED,
    Entangled,
    candidates,
    event_distances,
    may_tabulate,
    reward_table,
)
from qpwm.diagnosing.agents import Turn
from qpwm.diagnosing.lockstep import Job, Lockstep
from qpwm.diagnosing.playing import Played, play_on, replay
from qpwm.scoring.summaries import reduced_frames
from qpwm.streams import stream

MOST_CHOICES = 600
TAIL = 250  # the most steps that the agent plays on after a fork
_SLACK = 16  # steps in which it may make up for a detour
_TIE = 0.1  # of the range of a choice's returns
_ANYWHERE = 0.02  # the least chance of a fork, as a share of the mean


class Choice(NamedTuple):
    """A step of an episode, with what each action earns there."""

    number: int  # of the episode
    time: int
    returns: np.ndarray  # [A]; NaN for an action that was not tried
    taken: float  # what the agent's own action earns


class Step(NamedTuple):
    number: int  # of the episode
    time: int


def choices_of(
    lockstep: Lockstep, episodes: list[Played], budget: int, key: int
) -> tuple[list[Choice], bool]:
    """Find steps of these episodes at which the action changes the return, in a random order.

    It also says whether the agent played on after the forks, and so could undo an action.
    """
    rng, found = np.random.default_rng(stream(key, "forks")), None
    if may_tabulate(lockstep.player) and all(episode.ended for episode in episodes):
        with suppress(Entangled):
            found = _tabulated(lockstep, episodes, 2 * budget, rng)  # it needs no agent
    played_on = found is None
    if found is None:
        steps = _aimed(lockstep.player, episodes, rng)[: 4 * MOST_CHOICES]
        found = forked(lockstep, episodes, steps, budget, rng)
    found = [choice for choice in found if np.nanmax(choice.returns) > np.nanmin(choice.returns)]
    return [found[i] for i in rng.permutation(len(found))[:MOST_CHOICES]], played_on


def _tabulated(
    lockstep: Lockstep, episodes: list[Played], budget: int, rng: np.random.Generator
) -> list[Choice]:
    """Fork every step, in a task where an action sets only its own reward."""
    found = []
    for number, episode in lockstep.within(budget, "forking", enumerate(episodes)):
        replay(lockstep.player, episode, len(episode) - 1)
        table = reward_table(lockstep.player, episode, rng)
        found += [Choice(number, t, table[t], episode.rewards[t]) for t in range(len(episode))]
    return found


def _aimed(player: Player, episodes: list[Played], rng: np.random.Generator) -> list[Step]:
    """Put all steps in a random order that favours those which look as if an event were near.

    It goes by what a step shows, and not by what followed. Forks before real rewards would meet
    the agent mostly where it was about to be right.
    """
    steps = [Step(n, time) for n, episode in enumerate(episodes) for time in range(len(episode))]
    frames = stacked_frames([f for one in episodes for f in one.frames], player.observations.size)
    present = np.c_[reduced_frames(frames), [step.time for step in steps]]
    nearness = 1 / np.concatenate(list(map(event_distances, episodes)))
    trees = ExtraTreesRegressor(8, min_samples_leaf=16, random_state=0)
    chances = trees.fit(present, nearness.clip(0) ** 2).predict(present)
    chances += _ANYWHERE * chances.mean() or 1
    return [steps[i] for i in np.argsort(rng.exponential(size=len(steps)) / chances)]


def forked(
    lockstep: Lockstep,
    episodes: list[Played],
    steps: Sequence[Step],
    budget: int,
    rng: np.random.Generator,
    fresh_luck: bool = False,
) -> list[Choice]:
    """Fork as many of these steps as the budget allows, and let the agent play on.

    A fork shares its episode's luck, unless `fresh_luck` gives the environment a new generator.
    """
    options, begun = candidates(lockstep.player), []

    def jobs() -> Iterator[Callable[[Player], Job[float]]]:
        for step in lockstep.within(budget, "forking", steps):
            episode, luck = episodes[step.number], int(rng.integers(2**63)) if fresh_luck else None
            taken = episode.actions[step.time]
            tried = [i for i in rng.permutation(len(options)) if np.any(options[i] != taken)]
            begun.append((step, tried := tried[: MOST_FORKED - 1]))
            distance = abs(int(event_distances(episode)[step.time]))
            stop = step.time + min(2 * distance + _SLACK, TAIL)
            for action in taken, *(options[i] for i in tried):
                yield partial(_fork, episode, step.time, action, stop, luck)

    earned, found = iter(lockstep.run(jobs())), []
    for (number, time), tried in begun:
        returns, taken = np.full(len(options), np.nan), next(earned)
        returns[tried] = [next(earned) for _ in tried]
        own = episodes[number].actions[time]
        if (is_own := np.array([np.all(option == own) for option in options])).any():
            returns = _without_stalling(np.where(is_own, taken, returns), is_own)
        found.append(Choice(number, time, returns, taken))
    return found


def _without_stalling(returns: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """Give the worst return to any other action that earns about what the agent's own does.

    Such an action mostly puts the choice off, and leaves it to the agent's memory. The floor could
    earn all that the agent does by stalling so.
    """
    worst, best = np.nanmin(returns), np.nanmax(returns)
    ties = np.abs(returns - returns[is_own][0]) <= _TIE * (best - worst)
    return np.where(ties & ~is_own, worst, returns)


def _fork(
    episode: Played, time: int, action: Any, stop: int, luck: int | None, player: Player
) -> Job[float]:
    """Give what an action earns at a step, with the agent's play after it; NaN if it is illegal."""
    replay(player, episode, time)
    if player.masked and action not in player.legal():
        return np.nan
    if luck is not None:
        player.env.unwrapped.np_random = np.random.default_rng(luck)
    reward = player.step(action)
    turn = Turn(episode.states[time], player.seen, action, reward, episode.seed, time + 1)
    return reward + (yield from play_on(player, turn, stop))
