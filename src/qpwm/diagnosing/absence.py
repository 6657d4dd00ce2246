"""Say why an agent's episodes show no need for memory: there is none, or it is never reached."""

from collections import defaultdict
from typing import Literal

import numpy as np

from qpwm.collecting.forking import LONGEST, forked_play
from qpwm.collecting.forks.actors import random_actions
from qpwm.collecting.forks.crew import Crew
from qpwm.collecting.histories import Histories
from qpwm.diagnosing.choices import Step, forked
from qpwm.diagnosing.lockstep import Lockstep
from qpwm.diagnosing.playing import Played
from qpwm.diagnosing.tracing import Readings
from qpwm.scoring.evidence import Estimate
from qpwm.scoring.memory import Stakes
from qpwm.streams import stream

Absence = Literal[
    "no choice", "avoided", "unseen", "present", "luck", "forgiving", "steady", "unread", "few"
]
_FEWEST = 20  # episodes
_RANDOM_EPISODES, _RANDOM_HISTORIES = 200, 500
_LUCKY = 0.98  # the quantile of random play's returns that counts as its best
_REFORKED = 150


def why_absent(
    lockstep: Lockstep,
    episodes: list[Played],
    readings: Readings | None,
    choices: int,
    budget: int,
    key: int,
) -> Absence:
    """Name the reason, which `verdict.ABSENT` words. With too few choices there are no readings."""
    if len(episodes) < _FEWEST:
        return "few"
    returns = [sum(episode.rewards) for episode in episodes]
    earned = np.mean(returns)
    at_random = _random_returns(lockstep, budget // 8, key)
    does_well = earned >= np.quantile(at_random, _LUCKY) and earned > np.mean(at_random)
    if readings is None and does_well:
        return "forgiving" if _pays_at_random(lockstep, budget, key) else "steady"
    if readings is None:
        return "few" if choices or np.ptp(returns) else "no choice"
    if readings.stakes.present_suffices:
        reason: Absence = "present"
    elif is_luck(lockstep, episodes, readings, readings.stakes.reader.floor, budget, key):
        reason = "luck"
    else:
        return "unseen" if _twins_disagree(episodes, readings) else "unread"
    if not does_well and _pays_at_random(lockstep, budget, key):
        return "avoided"
    return reason


def swap_casts_doubt(reason: Absence, swap_cost: Estimate, readings: Readings | None) -> bool:
    """Say whether a swap may cost too much for a reason that says memory is not needed."""
    if reason == "luck" and readings and swap_cost.high > readings.stakes.hindsight.mean() / 2:
        return True
    return reason in ("present", "luck", "steady") and swap_cost.low > 0


def _random_returns(lockstep: Lockstep, budget: int, key: int) -> list[float]:
    """Give the returns of some episodes of random play."""
    player, rng, returns = lockstep.player, np.random.default_rng(stream(key, "random")), []
    for _ in lockstep.within(max(1, budget), "playing at random", range(_RANDOM_EPISODES)):
        player.reset(int(rng.integers(2**31)))
        planned = random_actions(player.actions, rng, LONGEST)
        returns.append(sum(map(player.step, player.blindly(planned))))
    return returns


def _pays_at_random(lockstep: Lockstep, budget: int, key: int) -> bool:
    """Say whether the forks of random play show that remembering pays."""
    steps, decisions = forked_play(
        Crew(lockstep.player), None, _RANDOM_HISTORIES, budget, None, key, lockstep.bar
    )
    stakes = Stakes(Histories(steps | decisions, {}), _RANDOM_HISTORIES)
    return not stakes.too_few and stakes.memory_pays


def is_luck(
    lockstep: Lockstep,
    episodes: list[Played],
    readings: Readings,
    earned: np.ndarray,
    budget: int,
    key: int,
) -> bool:
    """Say whether hindsight loses most of its lead over a rival when the luck is redrawn.

    The rival is known by what it `earned` [D], less the best return of each choice.
    """
    steps = list(map(Step, readings.numbers.tolist(), readings.times.tolist()))[:_REFORKED]
    rng = np.random.default_rng(stream(key, "luck"))
    again = forked(lockstep, episodes, steps, budget // 4, rng, fresh_luck=True)
    first, second = readings.returns[: len(again)], np.array([one.returns for one in again])
    rows, best = np.arange(len(again)), np.nanargmax(first, 1)
    rival = np.nanargmin(np.abs(first - (first[rows, best] + earned[rows])[:, None]), 1)
    leads = (returns[rows, best] - returns[rows, rival] for returns in (first, second))
    lead, kept = map(np.nansum, leads)
    return bool(kept < lead / 2)


def _twins_disagree(episodes: list[Played], readings: Readings) -> bool:
    """Say whether hindsight gains mostly where equal histories have unequal best actions."""
    twins = defaultdict(list)
    for row, (number, time) in enumerate(zip(readings.numbers, readings.times, strict=True)):
        episode = episodes[number]
        twins[*episode.frames[: time + 1], *episode.rewards[:time]].append(row)
    is_worse = readings.returns < np.nanmax(readings.returns, 1, keepdims=True)
    split = [row for rows in twins.values() if is_worse[rows].any(0).all() for row in rows]
    return bool(readings.stakes.hindsight[split].sum() > readings.stakes.hindsight.sum() / 2)
