"""Fork an agent's episodes: what would each action have earned, had the agent then played on?"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.trials import (
    MOST_FORKED,
    Entangled,
    candidates,
    may_tabulate,
    reward_table,
)
from qpwm.diagnosing.agents import Turn
from qpwm.diagnosing.aiming import Aim, drawn
from qpwm.diagnosing.lockstep import Job, Lockstep
from qpwm.diagnosing.playing import Played, play_on, replay
from qpwm.streams import stream

MOST_CHOICES = 600
TAIL = 250  # the most steps that the agent plays on after a fork
_TIE = 0.1  # of the range of a choice's returns
_ROUNDS = 5  # of forks, after each of which the next are aimed afresh
_ANYWHERE = 0.05  # the least rating of a step, where the mean is 1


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
    rng, aim = np.random.default_rng(stream(key, "forks")), Aim(lockstep.player, episodes)
    found: list[Choice] = []
    if may_tabulate(lockstep.player) and all(episode.ended for episode in episodes):
        with suppress(Entangled):
            found = _tabulated(lockstep, episodes, 2 * budget, rng)  # it needs no agent
    if played_on := not found:
        found = _in_rounds(lockstep, episodes, aim, budget, rng)
    rows, returns = _rows_and_returns(episodes, found)
    matters = np.flatnonzero(np.nanmax(returns, 1) > np.nanmin(returns, 1))
    kept = drawn(aim.uncertain(rows, returns)[rows[matters]] + _ANYWHERE, rng)[:MOST_CHOICES]
    return [found[i] for i in rng.permutation(matters[kept])], played_on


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


def _in_rounds(
    lockstep: Lockstep, episodes: list[Played], aim: Aim, budget: int, rng: np.random.Generator
) -> list[Choice]:
    """Fork steps near events and anywhere at first, and then those like the choices so far."""
    steps = [Step(n, time) for n, episode in enumerate(episodes) for time in range(len(episode))]
    found: list[Choice] = []
    near_events = aim.near_events()
    ratings, is_new, end = near_events + 1, np.ones(len(steps), bool), lockstep.steps + budget
    for left in range(_ROUNDS, 0, -1):
        order = drawn(ratings, rng)
        chosen = [steps[row] for row in order[is_new[order]][: MOST_CHOICES // 2]]
        found += forked(lockstep, episodes, chosen, max(1, (end - lockstep.steps) // left), rng)
        rows, returns = _rows_and_returns(episodes, found)
        is_new[rows] = False
        # Until something uncertain is found, half of the forks go on looking elsewhere.
        uncertain = aim.uncertain(rows, returns)
        elsewhere = (near_events + 1) * (_ANYWHERE if uncertain.any() else 1 / 2)
        ratings = uncertain + aim.like_choices(rows, returns) + elsewhere
    return found


def _rows_and_returns(episodes: list[Played], found: list[Choice]) -> tuple[np.ndarray, np.ndarray]:
    """Give the choices' places [D] among all steps of the episodes, and their returns [D, A]."""
    starts = np.cumsum([0, *map(len, episodes)])
    rows = np.array([starts[choice.number] + choice.time for choice in found])
    return rows, np.array([choice.returns for choice in found])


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
            for action in taken, *(options[i] for i in tried):
                yield partial(_fork, episode, step.time, action, luck)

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


def _fork(episode: Played, time: int, action: Any, luck: int | None, player: Player) -> Job[float]:
    """Give what an action earns at a step, with the agent's play after it; NaN if it is illegal."""
    replay(player, episode, time)
    if player.masked and action not in player.legal():
        return np.nan
    if luck is not None:
        player.env.unwrapped.np_random = np.random.default_rng(luck)
    reward = player.step(action)
    turn = Turn(episode.states[time], player.seen, action, reward, episode.seed, time + 1)
    return reward + (yield from play_on(player, turn, time + TAIL))
