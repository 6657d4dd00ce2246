"""Wipe or swap an agent's state in the middle of an episode, and measure the return that costs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.rows import stacked_frames
from qpwm.diagnosing.choices import TAIL, Step
from qpwm.diagnosing.lockstep import Job, Lockstep
from qpwm.diagnosing.playing import Played, play_on, replay
from qpwm.scoring.evidence import Estimate, Evidence

_MOST = 300  # steps that are tried


class Costs(NamedTuple):
    """The return that is lost in the rest of the episode."""

    wipes: dict[int, Estimate]  # by the steps before the choice at which the state is wiped
    swap: Estimate
    swap_matters: bool  # it clearly costs, and so the agent's return rests on its past


def intervene(
    lockstep: Lockstep,
    episodes: list[Played],
    steps: Sequence[Step],
    leads: Sequence[int],
    budget: int,
    rng: np.random.Generator,
) -> Costs:
    """Wipe the state `leads` steps before each of these steps, and swap it at the step itself.

    A wipe puts in `initial()`, which the agent may never have had in the middle of an episode.
    A swap puts in a real state, of the episode that looks most alike at that step.
    """
    leads, numbers = sorted({0, *leads}), []

    def jobs() -> Iterator[Callable[[Player], Job[float]]]:
        for number, time in lockstep.within(budget, "intervening", steps[:_MOST]):
            numbers.append(number)
            episode = episodes[number]
            start = partial(_with_state, episode, time + TAIL)
            partner = _most_alike(lockstep.player, episodes, Step(number, time), rng)
            yield partial(start, time, partner.before(time))
            for earlier in (max(0, time - lead) for lead in leads):
                yield partial(start, earlier, episode.before(earlier))
                yield partial(start, earlier, episode.initial)

    earned = np.reshape(lockstep.run(jobs()), (len(numbers), -1))
    swapped, untouched, wiped = earned[:, 0], earned[:, 1::2], earned[:, 2::2]
    evidence, by_swap = Evidence(np.array(numbers)), untouched[:, 0] - swapped
    wipes = dict(zip(leads, map(evidence.mean, (untouched - wiped).T), strict=True))
    return Costs(wipes, evidence.mean(by_swap), evidence.evident(by_swap))


def _with_state(episode: Played, stop: int, time: int, state: Any, player: Player) -> Job[float]:
    """Give what the agent earns from step `time`, if it comes to that step in this state."""
    replay(player, episode, time)
    return (yield from play_on(player, episode.turn(time, state, player.seen), stop))


def _most_alike(
    player: Player, episodes: list[Played], step: Step, rng: np.random.Generator
) -> Played:
    """Find another episode that shows the nearest observation at this step, or else its own."""
    episode, time = episodes[step.number], step.time
    others = [episodes[i] for i in rng.permutation(len(episodes)) if i != step.number]
    others = [other for other in others if len(other) > time] or [episode]
    if same := next((one for one in others if one.frames[time] == episode.frames[time]), None):
        return same
    frames = [one.frames[time] for one in (episode, *others)]
    shown = stacked_frames(frames, player.observations.size).astype(np.float32)
    return others[np.square(shown[1:] - shown[0]).sum(1).argmin()]
