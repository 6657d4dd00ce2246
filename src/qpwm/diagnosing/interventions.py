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
_FEWEST = 10  # episodes


class Costs(NamedTuple):
    """The return that is lost in the rest of the episode."""

    wipes: dict[int, Estimate]  # by the steps before the choice at which the state is wiped
    swap: Estimate
    swap_matters: bool  # it clearly costs, and so the agent's return rests on its past
    moved: Estimate  # how far a swap moves the return, either way
    one_way: Estimate  # the cost as a share of that: 1 if no other state ever does better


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

    def losses(lead: int, other: Callable[[Step], Any], budget: int) -> tuple[Evidence, np.ndarray]:
        """Give what is lost with the `other` state, `lead` steps before as many steps as it can."""
        numbers = []

        def jobs() -> Iterator[Callable[[Player], Job[float]]]:
            for step in lockstep.within(max(1, budget), "intervening", steps[:_MOST]):
                numbers.append(step.number)
                episode, time = episodes[step.number], max(0, step.time - lead)
                for state in episode.before(time), other(step):
                    yield partial(_with_state, episode, step.time + TAIL, time, state)

        untouched, changed = np.reshape(lockstep.run(jobs()), (-1, 2)).T
        return Evidence(np.array(numbers)), untouched - changed

    leads, wipes = sorted({0, *leads}), {}
    for lead in leads:
        evidence, by_wipe = losses(
            lead, lambda step: episodes[step.number].initial, budget // 2 // len(leads)
        )
        wipes[lead] = evidence.mean(by_wipe)
    evidence, by_swap = losses(
        0,
        lambda step: _most_alike(lockstep.player, episodes, step, rng).before(step.time),
        budget // 2,
    )
    moved = evidence.mean(np.abs(by_swap))
    one_way = evidence.share(by_swap, np.abs(by_swap), moved.value or 1)
    matters = evidence.n_episodes >= _FEWEST and evidence.evident(by_swap)
    return Costs(wipes, evidence.mean(by_swap), matters, moved, one_way)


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
