"""Play one episode, and find what each action would have earned at some of its steps."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qpwm.collecting.forks.actors import Policy, random_actions
from qpwm.collecting.forks.player import Diverged, Episode, Player
from qpwm.collecting.forks.snapshots import NotCopyable, Snapshot
from qpwm.streams import stream

MOST_FORKED = 8  # actions that are tried at one decision, if each needs a tail
_MOST_TABULATED = 64  # actions; each costs a replay of the episode
_LEVELS = -1.0, -0.5, 0.0, 0.5, 1.0  # tried of an action that is a single number
_COPY_STEPS = 10  # what restoring a snapshot is charged; a shorter history is replayed
_COPY_BYTES = 25_000  # or one step for so many of its bytes, as MuJoCo's are
_FORKS = 3  # of one episode, at most
_TWIN_TRIES = 16
_TIME_LIMIT = 10  # times less worth a fork than an event
_AUDITED = 16  # one episode in so many is forked both by copy and by replay


class Entangled(Exception):
    """An action changed a later reward or the episode's length, so `tabulated` does not apply."""


class Log(NamedTuple):
    """The beginning of a user's episode, which is forked where it stops."""

    seed: int
    actions: list[Any]

    def time(self, replayed: Episode) -> int:
        """Give the step to fork: the log's last, unless that ended the episode."""
        return min(len(self.actions), len(replayed) - 1)


@dataclass(frozen=True)
class Rules:
    """How episodes are played and forked. With an episode's number it settles the result."""

    key: int
    policy: Policy | None
    horizon: int  # the longest episode
    tail: int  # the steps after a fork, unless the next event is far off or the episode ends
    copy: bool = True  # whether snapshots may stand in for replays
    chances: Mapping[int, float] = field(default_factory=dict)  # of a fork, by `event_distances`
    exploring: float = 1  # scales the chance at any other distance
    hold: int = 1  # steps for which a fork's first action is repeated
    merge_alike: bool = False  # actions that show and earn the same may share one tail
    seeds_by_start: Mapping[bytes, Sequence[int]] = field(default_factory=dict)  # to find twins
    logs: Sequence[Log] = ()
    action_chances: np.ndarray | None = None  # of random play, if they are not equal
    repeated: int = 200  # episodes that a table plays twice: a cue of 1 in 30 is hardly ever missed

    def chance(self, distance: int) -> float:
        """Give the chance of a fork at this distance from an event. A time limit rates far less."""
        unexplored = self.exploring / (distance if distance > 0 else -_TIME_LIMIT * distance)
        return self.chances.get(distance, unexplored)


class Decision(NamedTuple):
    """The forks at one step of an episode."""

    time: int
    returns: np.ndarray  # [tails, A] each action's return; NaN for an action that was not tried
    distance: int = 0  # to the next event
    twinned: bool = False  # its second tail was played in a twin
    deceptive: bool = False  # two actions showed and earned the same, and differed later

    @property
    def matters(self) -> bool:
        """Whether the actions' returns differ at all."""
        return bool((np.fmax.reduce(self.returns, 1) > np.fmin.reduce(self.returns, 1)).any())


class Trial(NamedTuple):
    episode: Episode
    decisions: list[Decision]
    steps: int  # of the simulator
    cost: int  # the same, with what copies and a policy's reminders are charged
    texts: dict[bytes, str]  # that frames hold as checksums
    mattering: int  # of its decisions


def candidates(player: Player) -> list[Any]:
    """List the actions that forks compare: every choice, or a few vectors along each axis."""
    if player.actions.choices:
        return list(range(len(player.actions)))
    axes = np.eye(len(player.actions), dtype=np.float32)
    return list(np.outer(_LEVELS, axes) if len(axes) == 1 else [0 * axes[0], *axes, *-axes])


def may_tabulate(player: Player) -> bool:
    """Say whether its actions are few enough, and free enough, for `reward_table` to be tried."""
    return 0 < len(player.actions.choices) <= _MOST_TABULATED and not player.masked


def reward_table(player: Player, episode: Episode, rng: np.random.Generator) -> np.ndarray:
    """Give each action's reward at each step [L, A], in a task where it sets that reward alone.

    Each replay takes another action at every step, so one replay for each action fills the table.
    The episode's own rewards must then be found in it, or this raises `Entangled`.
    """
    times, n_actions = np.arange(len(episode)), len(player.actions)
    table = np.empty((len(episode), n_actions))
    for taken in rng.permuted(np.tile(np.c_[:n_actions], len(episode)), axis=0):
        player.reset(episode.seed)
        rewards = [player.step(action) for action in player.blindly(taken.tolist())]
        if len(rewards) < len(episode) or not player.over:
            raise Entangled
        table[times, taken] = rewards
        if (np.not_equal(rewards, episode.rewards) & (taken == episode.actions)).any():
            raise Entangled
    return table


def tabulated(player: Player, rules: Rules, number: int) -> Trial:
    """Play an episode, and fork every step of it by a table of rewards."""
    before, rng = player.steps, np.random.default_rng(stream(rules.key, "table", number))
    episode = _played(player, rules, number)
    if not player.over:  # then a reward beyond the horizon may hang on any action
        raise Entangled
    if number < rules.repeated:
        player.reset(episode.seed)
        player.follow(episode, 0, len(episode))
    table = reward_table(player, episode, rng)
    wanted = (
        [rules.logs[number].time(episode)] if rules.logs else np.flatnonzero(np.ptp(table, axis=1))
    )
    decisions = [Decision(int(time), table[None, time]) for time in wanted]
    steps, mattering = player.steps - before, np.count_nonzero(np.ptp(table[wanted], axis=1))
    return Trial(episode, decisions, steps, steps, player.observations.texts, int(mattering))


def forked(player: Player, rules: Rules, number: int) -> Trial:
    """Fork a few steps of an episode: try each action, and follow them all with the same tail.

    There are two tails, so that the best action on one can be judged on the other. The second is
    played in a *twin* if one is found: an episode of another seed that shows the same history.
    That keeps hindsight from knowing what the history never showed.
    """
    before, rng = player.steps, np.random.default_rng(stream(rules.key, "forks", number))
    episode = _played(player, rules, number)
    distances = event_distances(episode)
    if rules.logs:
        times = [rules.logs[number].time(episode)]
    else:
        times = _times_to_fork(distances, rules, rng)
    forker = _Forker(player, rules, episode, audited=number % _AUDITED == 0)
    decisions = []
    if times or number % _AUDITED == 0:
        player.reset(episode.seed)
        reached = 0
        for time in times:
            forker.follow(reached, reached := time)
            decisions.append(forker.first_tail(time, int(distances[time]), rng))
        forker.follow(reached, len(episode))
    decisions = [forker.second_tail(decision, rng) for decision in decisions]
    steps = player.steps - before
    mattering = sum(decision.matters for decision in decisions)
    return Trial(
        episode, decisions, steps, steps + forker.charged, player.observations.texts, mattering
    )


def event_distances(episode: Episode) -> np.ndarray:
    """Count the steps from each step to the next *event*: an unusual reward, or the episode's end.

    The step that causes an event is at distance 1. Distances to a mere time limit are negative.
    """
    rewards = np.array(episode.rewards)
    usual, count = Counter(episode.rewards).most_common(1)[0]
    is_event = rewards != usual if count > 1 else np.ones(len(rewards), bool)
    is_event[-1] |= episode.terminated
    events, times = np.r_[np.flatnonzero(is_event), len(rewards)], np.arange(len(rewards))
    following = events[np.searchsorted(events, times)]
    return np.where(following < len(rewards), following - times + 1, times - len(rewards))


def _played(player: Player, rules: Rules, number: int) -> Episode:
    """Play the episode of this number: a user's log, or by the policy, or at random."""
    rng = np.random.default_rng(stream(rules.key, "actions", number))
    if rules.logs:
        log = rules.logs[number]
        onward = random_actions(player.actions, rng, rules.tail, rules.action_chances)
        return player.record(log.seed, player.blindly([*log.actions, *onward]))
    seed = stream(rules.key, "seed", number) % 2**31
    if rules.policy:
        act = rules.policy.start(player.actions, rng)
        return player.record(seed, player.guided(act, rules.horizon), keep=True)
    return player.record(
        seed,
        player.blindly(random_actions(player.actions, rng, rules.horizon, rules.action_chances)),
    )


def _times_to_fork(distances: np.ndarray, rules: Rules, rng: np.random.Generator) -> list[int]:
    """Draw the steps to fork. They are few, since those of one episode say much the same."""
    chances = np.array(list(map(rules.chance, distances.tolist())))
    draws = rng.random(len(distances)) / chances
    luckiest = np.argsort(draws)[:_FORKS]
    return sorted(luckiest[draws[luckiest] < 1].tolist())


class _Forker:
    """Plays the tails of one episode's decisions."""

    def __init__(self, player: Player, rules: Rules, episode: Episode, audited: bool) -> None:
        self._player, self._rules, self._episode, self._audited = player, rules, episode, audited
        self._actions, self._copied = candidates(player), False
        self._merges, self._deceptive = rules.merge_alike and not audited, False
        self._returns_to: dict[int, Callable[[], None]] = {}  # by step
        self.charged = 0

    def follow(self, start: int, stop: int) -> None:
        """Go on along the episode. If that strays after a copy was restored, the copy is blamed."""
        try:
            self._player.follow(self._episode, start, stop)
        except Diverged as error:
            raise NotCopyable if self._copied else error from None

    def first_tail(self, time: int, distance: int, rng: np.random.Generator) -> Decision:
        """Fork where the player stands, at step `time`, and leave it standing there."""
        player = self._player
        legal = player.legal() if player.masked else np.arange(len(self._actions))
        tried = rng.permutation(legal)[:MOST_FORKED]
        go_back = self._returns_to[time] = self._way_back(self._episode.seed, time)
        key = int(rng.integers(2**63))
        returns = self._returns(go_back, time, distance, tried, key)
        if self._audited and self._copied:
            replay = partial(self._replay, self._episode.seed, time)
            replayed = self._returns(replay, time, distance, tried, key)
            if not np.array_equal(returns, replayed, equal_nan=True) and not self._rules.policy:
                raise NotCopyable
            self._audited = False
        go_back()
        return Decision(time, returns[None], distance)

    def second_tail(self, decision: Decision, rng: np.random.Generator) -> Decision:
        """Add a second tail, in a twin if there is one."""
        time, first = decision.time, decision.returns[0]
        twin = self._twin(time, rng)
        go_back = self._returns_to[time] if twin is None else self._way_back(twin, time)
        tried = np.flatnonzero(~np.isnan(first))
        second = self._returns(go_back, time, decision.distance, tried, int(rng.integers(2**63)))
        returns, deceptive = np.stack([first, second]), self._deceptive
        return Decision(time, returns, decision.distance, twin is not None, deceptive)

    def _twin(self, time: int, rng: np.random.Generator) -> int | None:
        """Find another seed that shows the same history up to `time`, and stop the player there."""
        seeds = self._rules.seeds_by_start.get(self._episode.frames[0], ())
        for seed in rng.permutation(seeds)[:_TWIN_TRIES].tolist():
            self._player.reset(seed)
            if self._player.matching_steps(self._episode, 0, time) > time:
                return seed
        return None

    def _way_back(self, seed: int, time: int) -> Callable[[], None]:
        """Give a call that brings the player back to where it stands now."""
        player = self._player
        if not self._rules.copy or time < _COPY_STEPS:
            return partial(self._replay, seed, time)
        snapshot = Snapshot(player.env)
        if time < (price := max(_COPY_STEPS, snapshot.size // _COPY_BYTES)):
            return partial(self._replay, seed, time)
        seen, self._copied = deepcopy(player.seen), True

        def restore() -> None:
            snapshot.restore()
            player.seen, player.over = seen, False
            self.charged += price

        return restore

    def _replay(self, seed: int, time: int) -> None:
        self._player.reset(seed)
        for action in self._episode.actions[:time]:
            self._player.step(action)

    def _returns(
        self, go_back: Callable[[], None], time: int, distance: int, tried: np.ndarray, key: int
    ) -> np.ndarray:
        """Give each tried action's return [A], when the tail of `key` follows it."""
        player, policy = self._player, self._rules.policy
        steps, returns = max(self._rules.tail, 2 * distance), np.full(len(self._actions), np.nan)
        planned = (
            []
            if policy
            else random_actions(
                player.actions, np.random.default_rng(key), steps, self._rules.action_chances
            )
        )
        by_outcome: dict[tuple[bytes, float, bool], float] = {}  # of the first step
        for action in tried:
            go_back()
            first = player.step(self._actions[action])
            outcome = b"" if player.over else player.frame(), first, bool(player.over)
            if self._merges and outcome in by_outcome:
                returns[action] = by_outcome[outcome]
                continue
            held = [self._actions[action]] * (self._rules.hold - 1)
            if policy:
                past = self._episode.observations[: time + 1]
                act = policy.start(player.actions, np.random.default_rng(key), past)
                self.charged += len(past) if policy.remembers else 0
                tail = player.guided(act, steps, held)
            else:
                tail = player.blindly(held + planned)
            returns[action] = first + sum(map(player.step, tail))
            self._deceptive |= bool(
                by_outcome.setdefault(outcome, returns[action]) != returns[action]
            )
        return returns
