"""Spend a budget of simulator steps on forks, where they turn out to show something."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, prod

from gymnasium import spaces

from qpwm.collecting.forks.actors import Policy
from qpwm.collecting.forks.aiming import revised, seeds_by_start, suited
from qpwm.collecting.forks.crew import Crew, Method
from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.snapshots import NotCopyable
from qpwm.collecting.forks.trials import (
    Entangled,
    Log,
    Rules,
    Trial,
    forked,
    may_tabulate,
    tabulated,
)
from qpwm.collecting.progress import Bar

UNSUITED = Entangled, NotCopyable
_ROUNDS = 8  # after each, the chances of forking are revised
_EARLY = 32  # episodes, up to which the time left is estimated afresh
_PROMISING = 150  # decisions that the larger budget for twins must be on course for
_TAIL, _IMAGE_TAIL = 250, 100
_IMAGE = 2000  # entries of an observation, from which its steps are taken to be slow


def is_image(player: Player) -> bool:
    """Say whether its observations are large enough to be pictures."""
    space = player.observations.space
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    return any(prod(part.shape or ()) > _IMAGE for part in parts)


def methods(
    player: Player, rules: Rules, copy: bool = True, twins: bool = True
) -> Iterator[tuple[Method, Rules]]:
    """Give the ways to fork a task, the cheapest first: a table of rewards, copies, and replays.

    One that proves not to suit the task raises one of `UNSUITED`. The last never does.
    """
    if may_tabulate(player):
        yield tabulated, rules
    if not is_image(player):  # whose steps are too slow to spend on this
        rules = suited(rules, player)
        rules = replace(rules, seeds_by_start=seeds_by_start(player, rules.key) if twins else {})
    yield forked, replace(rules, copy=copy)
    yield forked, replace(rules, copy=False)


@dataclass
class Survey:
    """Forks episodes until `wanted` decisions are found or the budget is spent; or all logs."""

    crew: Crew
    bar: Bar
    wanted: int = 0
    budget: int = 0  # of steps
    twin_budget: int = 0  # in its place where twins are found, which take as many steps again
    copy: bool = True  # whether to try snapshots
    steps: int = 0  # taken so far, with those of any method that was given up

    def run(
        self, key: int, horizon: int, policy: Policy | None = None, logs: Sequence[Log] = ()
    ) -> list[Trial]:
        """Give the trials of the cheapest method that proves to suit the task."""
        player = self.crew.player
        rules = Rules(key, policy, horizon, _IMAGE_TAIL if is_image(player) else _TAIL, logs=logs)
        ways = methods(player, rules, self.copy)
        while True:
            before = player.steps
            method, rules = next(ways)
            self.steps += player.steps - before
            with suppress(*UNSUITED):
                return self._rounds(method, rules)

    def _rounds(self, method: Method, first_rules: Rules) -> list[Trial]:
        """Run one method in rounds that grow, and revise its rules after each."""
        trials: list[Trial] = []
        distinct: dict[bytes, bytes] = {}  # so that equal frames share their memory
        size, rules = 1, first_rules
        while size:
            for trial in self.crew.trials(method, rules, range(len(trials), len(trials) + size)):
                trial.episode.frames = [distinct.setdefault(f, f) for f in trial.episode.frames]
                trials.append(trial)
                self.steps += trial.steps
                self.bar.advance(trial.cost)
            left = len(rules.logs) - len(trials) if rules.logs else self._left(method, trials)
            if len(trials) <= _EARLY:
                ahead = left * sum(trial.cost for trial in trials) // len(trials)
                self.crew.hire(ahead, method, first_rules, trials[0])
                seconds = self.crew.expected_seconds(ahead) / self.crew.workers
                self.bar.start(f"forking, about {seconds:.0f} s", max(ahead, 1))
            size = min(left, len(trials) + 1, ceil((left + len(trials)) / _ROUNDS) + 1)
            if method is forked:
                rules = revised(rules, [found for trial in trials for found in trial.decisions])
        return trials

    def _left(self, method: Method, trials: list[Trial]) -> int:
        """Estimate how many more episodes are needed, and can be afforded."""
        cost = sum(trial.cost for trial in trials)
        if method is tabulated:  # an episode's many decisions say much the same, and count as one
            found, budget = sum(trial.mattering > 0 for trial in trials), self.budget // 2
        else:
            found = sum(trial.mattering for trial in trials)
            twinned = sum(decision.twinned for trial in trials for decision in trial.decisions)
            promising = found * self.twin_budget / cost >= _PROMISING
            budget = self.twin_budget if twinned > found / 2 and promising else self.budget
        affordable = (budget - cost) * len(trials) // cost
        needed = ceil((self.wanted - found) * len(trials) / found) if found else affordable
        return max(0, min(affordable, needed))
