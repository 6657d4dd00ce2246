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
from qpwm.scoring.memory import Stakes
from qpwm.streams import stream

Absence = Literal["no choice", "avoided", "unseen", "present", "luck", "forgiving", "unread", "few"]
_FEWEST = 20  # episodes
_RANDOM_EPISODES, _RANDOM_HISTORIES = 200, 500
_LUCKY = 0.98  # the quantile of random play's returns that counts as its best
_REFORKED = 150


def why_absent(
    lockstep: Lockstep, episodes: list[Played], readings: Readings | None, budget: int, key: int
) -> Absence:
    """Name the reason, which `verdict.ABSENT` words. With too few choices there are no readings."""
    if len(episodes) < _FEWEST:
        return "few"
    earned = np.mean([sum(episode.rewards) for episode in episodes])
    at_random = _random_returns(lockstep, budget // 8, key)
    does_well = earned >= np.quantile(at_random, _LUCKY) and earned > np.mean(at_random)
    if readings is None:
        return "forgiving" if does_well else "no choice"
    if readings.stakes.present_suffices:
        reason: Absence = "present"
    elif _is_luck(lockstep, episodes, readings, budget // 4, key):
        reason = "luck"
    else:
        return "unseen" if _twins_disagree(episodes, readings) else "unread"
    if not does_well and _pays_at_random(lockstep, budget, key):
        return "avoided"
    return reason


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


def _is_luck(
    lockstep: Lockstep, episodes: list[Played], readings: Readings, budget: int, key: int
) -> bool:
    """Say whether the best choice in hindsight loses most of its lead when the luck is redrawn."""
    steps = list(map(Step, readings.numbers.tolist(), readings.times.tolist()))[:_REFORKED]
    rng = np.random.default_rng(stream(key, "luck"))
    again = forked(lockstep, episodes, steps, max(1, budget), rng, fresh_luck=True)
    first, second = readings.returns[: len(again)], np.array([one.returns for one in again])
    rows, best = np.arange(len(again)), np.nanargmax(first, 1)
    # The floor's action is known by what it earned.
    floor = np.nanmax(first, 1) + readings.stakes.reader.floor[rows]
    usual = np.nanargmin(np.abs(first - floor[:, None]), 1)
    leads = (returns[rows, best] - returns[rows, usual] for returns in (first, second))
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
