"""Ways to act in a `Sampled` task, and the search for those that reach its rewards."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.simulator import Stages
from qpwm.tasks.values import DISCOUNT, ROUNDING

if TYPE_CHECKING:
    from qpwm.tasks.gym.environment import Step

_TRIED, _SHORTLISTED = 32, 4  # candidates for each belief, and those that get all of its forks
_MOST_FOUND = 8  # programs that the search may add
_SURE = 3  # standard errors by which a program that was found must gain
_REMEMBERED = 100_000  # rollouts in the cache, at most


@dataclass(frozen=True)
class Program:
    """A way to act: fixed `actions`, and from step `opening` a linear rule on the observation."""

    actions: np.ndarray  # [L] or, for action vectors, [L, D]
    opening: int
    rule: np.ndarray  # [X + 1, A or D], whose last row is a constant

    @cached_property
    def key(self) -> Hashable:
        """A hash of the program, under which its rollouts are cached."""
        return hash((self.actions.tobytes(), self.opening, self.rule.tobytes()))

    def react(self, standardised: np.ndarray) -> Any:
        """Choose an action by the linear rule, from a standardised observation."""
        scores = standardised @ self.rule[:-1] + self.rule[-1]
        return np.tanh(scores) if self.actions.ndim > 1 else int(scores.argmax())


class Fork:
    """One state drawn from a belief, a probe to start with, and the luck of each step to come."""

    def __init__(self, start: "Step", probe: int, draws: list[float]) -> None:
        self.start, self.probe, self.draws = start, probe, draws
        self.key = _Hashed((start.key, probe))


def forks_of(states: "Sequence[Step]", probe: int, count: int, steps: int, key: int) -> list[Fork]:
    """Make `count` forks, spread evenly over a belief's equally likely states.

    Each has the luck for `steps` steps. Every belief gets the same luck from one key.
    """
    places = (np.arange(count) + uniform(stream(key, "fork"), 0)[0]) / count * len(states)
    draws = uniform(key, *np.ogrid[:count, :steps]).tolist()
    return [
        Fork(states[int(place)], probe, luck) for place, luck in zip(places, draws, strict=True)
    ]


def played_once(
    simulator: Sampled, name: Hashable, fork: Fork, play: Callable[[], tuple[np.ndarray, bool]]
) -> np.ndarray:
    """Give the result of the rollout `name` from a fork, and play it only if it is not cached.

    `play` gives the result, and whether chance had a part in it. If it had none, the result serves
    every fork of that state. Histories that share a state share its rollouts.
    """
    cache = simulator.session.rollouts
    any_luck = fork.key, name
    this_luck = any_luck, fork.draws[0]
    if (result := cache.get(any_luck, cache.get(this_luck))) is None:
        if len(cache) > _REMEMBERED:
            cache.clear()
        result, drew = play()
        cache[this_luck if drew else any_luck] = result
    return result


def rewards_of(simulator: Sampled, programs: Sequence[Program], fork: Fork) -> np.ndarray:
    """Give each program's rewards [J, L] from a fork. They are 0 after an episode's end."""
    return np.array(
        [
            played_once(simulator, program.key, fork, partial(_rollout, simulator, program, fork))
            for program in programs
        ]
    )


def observations_of(
    simulator: Sampled, start: "Step", probe: int, actions: Sequence[Any], draws: Sequence[float]
) -> tuple[np.ndarray, bool, bool]:
    """Apply a probe to a state and take fixed actions, until they or the draws run out.

    It gives the standardised observations [steps, X], whether the episode ended at the last of
    them, and whether chance had a part.
    """
    env, seen, drew = simulator.session.env, [], False
    env.restore(env.probes[probe](env.copy(start.state)))
    for action, draw in zip(actions, draws, strict=False):
        outcome = env.play(action, draw)
        seen.append(env.flat(outcome.seen))
        drew = drew or env.drew
        if ended := outcome.terminated or outcome.truncated:
            break
    return simulator.standardised(np.array(seen)), ended, drew


def returns_of(rewards: np.ndarray) -> np.ndarray:
    """Add up rewards along the last axis, with the oracles' discount."""
    return rewards @ DISCOUNT ** np.arange(rewards.shape[-1])


def held_programs(simulator: Sampled, steps: int) -> list[Program]:
    """Give a program for each action that holds it throughout."""
    return [
        _fixed_program(simulator, np.repeat(action[None], steps, 0))
        for action in held_actions(simulator)
    ]


def random_programs(simulator: Sampled, count: int, steps: int, key: int) -> list[list[Program]]:
    """Make `count` random action sequences, and for each a program with every first action."""
    size, draws = simulator.action_bounds.shape[1], np.random.default_rng(key).random
    later = (
        2 * draws((count, steps, size)) - 1 if size else draws((count, steps)) * simulator.n_actions
    )
    firsts = held_actions(simulator)
    return [
        [
            _fixed_program(simulator, np.concatenate([[first], sequence[1:]]).astype(firsts.dtype))
            for first in firsts
        ]
        for sequence in later
    ]


def _fixed_program(simulator: Sampled, actions: np.ndarray) -> Program:
    """Make a program that takes these actions, whatever it sees."""
    no_rule = np.zeros((len(simulator.mean) + 1, simulator.n_actions), np.float32)
    return Program(actions, len(actions), no_rule)


def held_actions(simulator: Sampled) -> np.ndarray:
    """List the actions that tests are built from, which is every choice if actions are choices.

    For vectors they are the middle of the bounds, and each entry alone at either of its bounds.
    """
    if not (size := simulator.action_bounds.shape[1]):
        return np.arange(simulator.n_actions, dtype=np.int32)
    return np.concatenate([np.zeros((1, size)), np.eye(size), -np.eye(size)]).astype(np.float32)


def good_programs(
    simulator: Sampled,
    held: list[Program],
    beliefs: list[tuple[list[Fork], list[Fork]]],
    stages: Stages,
) -> list[Program]:
    """Give the held programs, and any that a search finds to earn more after some beliefs.

    A held one is left out if a found one never earns less: its mistakes would pass for choices.
    Each belief comes as two sets of forks: one to search on, and one to confirm the gain.
    """

    def returns(programs: Sequence[Program], forks: list[Fork]) -> np.ndarray:
        """Give each program's mean return [J] over these forks."""
        return np.mean([returns_of(rewards_of(simulator, programs, fork)) for fork in forks], 0)

    programs, candidates = list(held), _candidates(simulator, len(held[0].actions))
    for forks, _ in stages("searching for rewards", beliefs):
        tried = [next(candidates) for _ in range(_TRIED)]
        order = np.argsort(-returns(tried, forks[:1]), kind="stable")
        shortlist = [tried[i] for i in order[:_SHORTLISTED]]
        # The held programs' contests already see whatever one of them earns at each step. So
        # another that takes fixed actions must earn more than the best of them, step by step.
        by_step = np.mean([returns_of(rewards_of(simulator, held, fork).max(0)) for fork in forks])
        known = returns(programs, forks).max()
        needed = np.array(
            [max(known, by_step) if program.opening else known for program in shortlist]
        )
        gains = returns(shortlist, forks) - needed - ROUNDING * np.abs(needed)
        if gains.max() > 0:
            programs.append(shortlist[gains.argmax()])
    if len(programs) == len(held):
        return held
    searched, fresh = (
        np.array([returns(programs, forks[part]) for forks in stages("comparing plans", beliefs)])
        for part in range(2)
    )
    found, both = _confirmed(searched, fresh, len(held)), np.vstack([searched, fresh])
    least = both - ROUNDING * np.abs(both)
    kept = [j for j in range(len(held)) if not (both[:, found] >= least[:, [j]]).all(0).any()]
    if len(kept) + len(found) < 2:  # a contest needs two
        kept = list(range(len(held)))
    return [programs[j] for j in (*kept, *found)]


def _confirmed(searched: np.ndarray, fresh: np.ndarray, n_held: int) -> list[int]:
    """Choose, one by one, the found programs whose gains recur on fresh forks.

    `searched` and `fresh` are returns [beliefs, J], in which the held programs come first.
    """
    chosen, beliefs = list(range(n_held)), np.arange(len(searched))
    for _ in range(_MOST_FOUND):
        leader = np.array(chosen)[searched[:, chosen].argmax(1)]
        hoped, gained = (
            returns - returns[beliefs, leader][:, None] for returns in (searched, fresh)
        )
        better = hoped > ROUNDING * np.abs(searched[beliefs, leader])[:, None]
        noise = (hoped - gained).std(0) * np.sqrt(better.sum(0) / 2)
        surplus = (gained * better).sum(0) - _SURE * noise
        if surplus.max() <= 0:
            break
        chosen.append(int(surplus.argmax()))
    return chosen[n_held:]


def _candidates(simulator: Sampled, steps: int) -> Iterator[Program]:
    """Yield random programs without end. They hold actions in turn, or react, or do both."""
    rng, held = np.random.default_rng(0), held_actions(simulator)
    shape = len(simulator.mean) + 1, simulator.n_actions
    while True:
        for opening in (steps, 0, int(steps ** rng.random()), 0):
            switches = rng.random(steps) < steps ** -rng.uniform(0.3, 1)
            actions = held[rng.integers(len(held), size=steps + 1)[switches.cumsum()]]
            # Most entries of an observation matter to no one choice.
            heeded = rng.random((shape[0], 1)) < shape[0] ** -rng.random()
            heeded[-1] = rng.random() < 0.75
            rule = rng.normal(size=shape) * heeded * 10 ** rng.uniform(0, 1)
            yield Program(actions, opening, rule.astype(np.float32))


def _rollout(simulator: Sampled, program: Program, fork: Fork) -> tuple[np.ndarray, bool]:
    """Play a program from a fork. Give its rewards [L], and whether chance had a part in them."""
    env, rewards, drew = simulator.session.env, np.zeros(len(program.actions)), False
    env.restore(env.probes[fork.probe](env.copy(fork.start.state)))
    seen = None
    for time, (action, draw) in enumerate(zip(program.actions.tolist(), fork.draws, strict=True)):
        if time >= program.opening:
            flat = env.observations.flat(seen) if time else fork.start.observation
            action = program.react(simulator.standardised(flat))
        seen, rewards[time], terminated, truncated, _ = env.play(action, draw)
        drew = drew or env.drew
        if terminated or truncated:
            break
    return rewards, drew


class _Hashed:
    """A large key, hashed once."""

    def __init__(self, key: Any) -> None:
        self._key, self._hash = key, hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return self is other or self._key == other._key
