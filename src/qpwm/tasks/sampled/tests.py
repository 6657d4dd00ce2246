"""Tests of a `Sampled` task: play a program of actions to the horizon, and report as chances.

The programs hold each action, or are random, or are the best of 200 searched from a state where all
those earn alike. One rollout answers eight tests: its return and how long it lasts (70% of the
weight), the rewards of its first four steps (15%), and a projection of what its first and fourth
steps show (15%). Each fills [0, 1]. Responses are linear in the belief, so histories that share a
particle share its rollouts.
"""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar
from zlib import crc32

import numpy as np

from qpwm.streams import normal, stream, uniform
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.values import DISCOUNT

if TYPE_CHECKING:
    from qpwm.tasks.adapters.environment import Step

_EARLY, _SHOWN = 4, (0, 3)
_GROUPS = np.array([0, 0, 1, 1, 1, 1, 2, 2])
_GROUP_WEIGHTS = np.array([0.7, 0.15, 0.15])
_QUIET = 0.01  # the weight of a test that random play never moved, against 1 for the others
_PROGRAMS, _MOST_REPEATED = 16, 28
_SEARCHED_FROM, _CANDIDATES = 10, 200  # states, and the programs tried from each
_REMEMBERED = 200_000  # rollouts


@dataclass(frozen=True)
class Programs:
    programs: np.ndarray  # [J, L] or, for action vectors, [J, L, D]
    probes: np.ndarray  # [J]; 0 is the no-op
    low: np.ndarray  # [J, 8] the report whose chance is 0
    span: np.ndarray  # [J, 8]
    weights: np.ndarray  # [T], which is J x 8

    outcome_values: ClassVar[np.ndarray] = np.array([[0], [1]], np.float32)

    @property
    def actions(self) -> np.ndarray:
        """In place of each test's actions, the number of its program."""
        return np.repeat(np.c_[: len(self.programs)], len(_GROUPS), 0)

    @property
    def lengths(self) -> np.ndarray:
        return np.full(len(self.weights), self.programs.shape[1])

    @property
    def probe_numbers(self) -> np.ndarray:
        return np.repeat(self.probes, len(_GROUPS))

    @property
    def probed(self) -> np.ndarray:
        return self.probe_numbers > 0

    def responses(self, task: Sampled, states: "list[Step]", rollouts: int, key: int) -> np.ndarray:
        """[T, 3] of equally likely states. The `rollouts` are dealt round programs and states."""
        chances = (
            mean_reports(task, self.programs, self.probes, states, rollouts, key) - self.low
        ) / self.span
        heads = chances.clip(0, 1).ravel()
        return np.column_stack([1 - heads, heads, 0 * heads]).astype(np.float32)


def programs_for(task: Sampled, played: "list[Step]") -> Programs:
    """Each action repeated, random sequences and experts. Chances fill [0, 1] on `played`."""
    steady = held_actions(task)[:_MOST_REPEATED]
    repeated = np.repeat(steady[:, None], task.horizon, axis=1)
    random = random_actions(task, max(4, _PROGRAMS - len(steady)), stream(0, "programs"))
    n_probes, programs = len(task.session.env.probes), np.concatenate([repeated, random])
    programs = _with_experts(task, programs, played[:_SEARCHED_FROM])
    programs, probes = np.repeat(programs, n_probes, 0), np.tile(range(n_probes), len(programs))
    reports = np.array([mean_reports(task, programs, probes, [one], 1, 0) for one in played])
    spans = np.ptp(reports, axis=0)
    units = np.where(np.isin(range(len(_GROUPS)), [0, 2, 3, 4, 5]), task.reward_unit, 1)
    moved = spans > 1e-6 * units
    shares = np.where(moved, 1, _QUIET)
    totals = np.bincount(_GROUPS, shares.sum(0))
    heard = np.where(np.bincount(_GROUPS, moved.sum(0)) > 0, 1, _QUIET) * _GROUP_WEIGHTS
    weights = shares * (heard / totals)[_GROUPS]
    # A little room on each side, for what random play did not reach.
    low, span = (
        np.where(moved, reports.min(0) - spans / 20, reports[0] - units),
        np.where(moved, 1.1 * spans, 2 * units),
    )
    return Programs(programs, probes, low, span, weights.ravel() / weights.sum())


def _with_experts(task: Sampled, programs: np.ndarray, states: "list[Step]") -> np.ndarray:
    """From a state where all programs earn alike, add the best of many that hold a few actions."""
    rng, held = np.random.default_rng(0), held_actions(task)
    switches = rng.random((_CANDIDATES, task.horizon)) < rng.uniform(0.02, 0.3, (_CANDIDATES, 1))
    picks = rng.integers(len(held), size=(_CANDIDATES, task.horizon + 1))
    candidates = held[np.take_along_axis(picks, switches.cumsum(1), 1)]

    def returns(some: np.ndarray, state: "Step") -> np.ndarray:
        return mean_reports(task, some, np.zeros(len(some), int), [state], 1, 0)[:, 0]

    for state in states:
        if not np.ptp(known := returns(programs, state)):
            found = returns(candidates, state)
            if found.max() > known[0]:
                programs = np.concatenate([programs, candidates[[found.argmax()]]])
    return programs


def held_actions(task: Sampled) -> np.ndarray:
    """Every choice; or no push, and each entry of a vector at each of its bounds."""
    if not (size := task.action_bounds.shape[1]):
        return np.arange(task.n_actions, dtype=np.int32)
    return np.concatenate([np.zeros((1, size)), np.eye(size), -np.eye(size)]).astype(np.float32)


def random_actions(task: Sampled, count: int, key: int) -> np.ndarray:
    """[count, L, ...]. They cover the actions evenly at each step, which steadies their mean."""
    size, rng = task.action_bounds.shape[1], np.random.default_rng(key)
    shape = count, task.horizon, max(1, size)
    even = (rng.random(shape).argsort(0) + rng.random(shape[1:])) / count
    return np.float32(2 * even - 1) if size else np.int32(even[..., 0] * task.n_actions)  # type: ignore[return-value]


def mean_reports(
    task: Sampled,
    programs: np.ndarray,
    probes: np.ndarray,
    states: "list[Step]",
    rollouts: int,
    key: int,
) -> np.ndarray:
    """[J, 8]. Responses are linear in the belief, so all histories share a state's rollouts."""
    known, each = task.session.rollouts, -(-rollouts // len(programs))
    if len(known) > _REMEMBERED:
        known.clear()
    distinct = {id(one): one for one in states}
    keys = {number: _Hashed(one.key) for number, one in distinct.items()}
    forks = (np.arange(each) + uniform(stream(key, "fork"), range(len(programs)))[:, None]) / each
    draws, reports = uniform(key, *np.ogrid[: len(programs), :each, : task.horizon]), []
    for j, program in enumerate(programs):
        for r, state in enumerate(states[int(fork * len(states))] for fork in forks[j]):
            certain = keys[id(state)], probes[j], program.tobytes()
            if (
                report := known.get(certain, known.get(drawn := (*certain, draws[j, r, 0])))
            ) is None:
                report, drew = _rollout(task, state, probes[j], program, draws[j, r].tolist())
                known[drawn if drew else certain] = report
            reports.append(report)
    return np.reshape(reports, (len(programs), each, -1)).mean(1)


def _rollout(
    task: Sampled, start: "Step", probe: int, program: np.ndarray, draws: list[float]
) -> tuple[np.ndarray, bool]:
    """Its eight reports, and whether chance had a part in them."""
    env, rewards, shown, drew = task.session.env, [], [], False
    env.restore(env.probes[probe](env.copy(start.state)))
    for time, (action, draw) in enumerate(zip(program.tolist(), draws, strict=True)):
        seen, reward, terminated, truncated, _ = env.play(action, draw)
        rewards.append(reward)
        drew = drew or env.drew
        if time in _SHOWN:
            shown.append(
                task.standardised(env.observations.flat(seen))
                @ _direction(len(task.mean), time, crc32(program.tobytes()))
            )
        if terminated or truncated:
            break
    total = DISCOUNT ** np.arange(len(rewards)) @ rewards
    early, lasted = [*rewards, *[0.0] * _EARLY][:_EARLY], len(rewards) / len(program)
    return np.array([total, lasted, *early, *[*shown, 0.0][: len(_SHOWN)]]), drew


@cache
def _direction(size: int, *names: int) -> np.ndarray:
    return normal(stream(0, "projections", *names), range(size)) / size**0.5


class _Hashed:
    """A large key, hashed once."""

    def __init__(self, key: Any) -> None:
        self._key, self._hash = key, hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return self is other or self._key == other._key
