"""Learn where to fork, and how to do it cheaply, from a little play and from the forks so far."""

from collections import defaultdict
from dataclasses import replace
from statistics import correlation

import numpy as np

from qpwm.collecting.forks.actors import random_actions
from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.trials import Decision, Rules
from qpwm.streams import stream

_WATCHED = 700  # random steps that show idle actions, and smooth motion
_IDLE = 0.1  # an idle action changes the view this much less often, and is drawn this much less
_SMOOTH = 0.5  # a step's change, as a share of the spread
_HOLD = 5  # steps
_STARTS = 400  # resets among which twins are sought
_ENOUGH = 20  # decisions, from which the forks so far are trusted
_EXPLORING = 0.03  # how far forks elsewhere are thinned by then
_CHANCE_AGREEMENT = 1.2  # about two standard deviations of `_agreement` when nothing is at stake


def suited(rules: Rules, player: Player) -> Rules:
    """Suit random play and the first action of a fork to a task, by watching a little play."""
    if player.masked:
        return rules
    rng, steps = np.random.default_rng(stream(rules.key, "watching")), []
    player.over = True
    for action in random_actions(player.actions, rng, _WATCHED):
        if player.over:
            player.reset(int(rng.integers(2**31)))
        before = player.observations.flat(player.seen)
        player.step(action)
        steps.append((before, action, player.observations.flat(player.seen), player.over))
    before, actions, after, ended = map(np.array, zip(*steps, strict=True))
    if 2 < len(player.actions.choices) <= _WATCHED // 30:
        changed = ended | (before != after).any(1)
        rules = replace(rules, action_chances=_action_chances(actions, changed))
    return replace(rules, hold=_HOLD) if _is_smooth(before, after) else rules


def _action_chances(actions: np.ndarray, changed: np.ndarray) -> np.ndarray | None:
    """Give the chances [A] of random play, if some actions hardly ever change what is seen.

    Four of MiniGrid's seven are such, and drawing them less makes its episodes shorter.
    """
    rates = np.bincount(actions, changed) / np.bincount(actions)
    weights = np.where(rates < _IDLE * rates.max(), _IDLE, 1)
    return weights / weights.sum() if weights.min() < 1 else None


def _is_smooth(before: np.ndarray, after: np.ndarray) -> bool:
    """Say whether observations [N, F] drift like a body in motion, which one step barely steers."""
    change = after - before
    is_clock = (change >= 0).all(0) | (change <= 0).all(0)
    drifts = ((change % 1 != 0).mean(0) > 0.9) & (change.std(0) < _SMOOTH * before.std(0))
    return bool((drifts & ~is_clock).any())


def seeds_by_start(player: Player, key: int) -> dict[bytes, list[int]]:
    """Group spare seeds by their first observation. It gives none if no two starts look alike."""
    seeds: dict[bytes, list[int]] = defaultdict(list)
    for number in range(_STARTS):
        player.reset(seed := stream(key, "twins", number) % 2**31)
        seeds[player.frame()].append(seed)
        if len(seeds) == number + 1 == _STARTS // 10:
            return {}
    return dict(seeds)


def revised(rules: Rules, decisions: list[Decision]) -> Rules:
    """Set the chance of a fork at each distance from an event, from the decisions so far.

    At first it follows wherever the actions' returns differed. Later it asks that the two tails
    agree, since an action that merely reshuffles the luck makes them differ too. By then it also
    stops seeking twins if there are none, and merges actions that look alike if they always were.
    """
    by_distance = defaultdict(list)
    for decision in decisions:
        by_distance[decision.distance].append(decision)
    settled = sum(decision.matters for decision in decisions) >= _ENOUGH
    rules = replace(rules, chances={}, exploring=_EXPLORING if settled else 1)
    evident = {distance: _evident_agreement(found) for distance, found in by_distance.items()}
    highest, chances = max(evident.values(), default=0) or 1, {}
    for distance, found in by_distance.items():
        mattered = float(np.mean([decision.matters for decision in found]))
        if settled:
            mattered = max(mattered / abs(distance) ** 3, (evident[distance] / highest) ** 2)
        chances[distance] = mattered + rules.chance(distance) / len(found) ** 0.5
    twinless = len(decisions) >= _ENOUGH and not any(decision.twinned for decision in decisions)
    return replace(
        rules,
        chances=chances,
        merge_alike=settled and not any(decision.deceptive for decision in decisions),
        seeds_by_start={} if twinless else rules.seeds_by_start,
    )


def _evident_agreement(decisions: list[Decision]) -> float:
    """Give the mean agreement of these decisions' tails, less what chance could give."""
    found = list(map(_agreement, decisions))
    return max(0, sum(found) - _CHANCE_AGREEMENT * np.count_nonzero(found) ** 0.5) / len(found)


def _agreement(decision: Decision) -> float:
    """Give the correlation between the actions' returns on the two tails; 0 if either is flat."""
    first, second = (tail[~np.isnan(tail)].tolist() for tail in decision.returns)
    return correlation(first, second) if len(set(first)) > 1 and len(set(second)) > 1 else 0
