"""Cassandra's `.pomdp` format, as pomdp-solve documents it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from math import prod
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qpwm.errors import QpwmError
from qpwm.tasks.finite.pomdp import Pomdp
from qpwm.tasks.pomdp_file.statements import KEYWORDS, PREAMBLE, Statement, quoted, statements

MAX_ENTRIES = 50_000_000  # actions x states x (states + observations)
MAX_COUNT = {"states": 10_000, "actions": 1000, "observations": 10_000}

_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_ALL = slice(None)
_SELECTORS = re.compile(r"\s*(\*|[^\s:]+)" + r"(?:\s*:\s*(\*|[^\s:]+))?" * 3)
_NAME = re.compile(r"[^\W\d][\w.+-]*")
_COUNT = re.compile(r"[0-9]{1,100}")

Index = int | slice


class _Reward(NamedTuple):
    """One `R:` statement, for the action and state that it is filed under."""

    order: int  # its place in the file, since later statements override earlier ones
    at: tuple[Index, ...]  # the next state and the observation, as far as they were given
    values: np.ndarray | float


def read_pomdp(path: str | PathLike[str]) -> Pomdp:
    """Read a file in pomdp-solve's format. Costs become negative rewards.

    The result has the names `states`, `actions` and `observations`; their counts, as `n_states` and
    so on; the `discount`; and `belief(actions, observations)`, which takes names or numbers.

    Chances must add up to 1 within .0001, plus rounding to six decimals. A file may have 200 MB,
    10,000 states, 10,000 observations and 1,000 actions, with actions x states x (states +
    observations) at most 50 million.

    Raises:
        QpwmError: With the line and the cause. A file with no `observations` is refused.
    """
    preamble: dict[str, Statement] = {}
    rest, last = statements(Path(path)), None
    for last in rest:
        if last.head in _AXES:
            rest = chain([last], rest)
            break
        preamble[last.head.split()[0]] = last
    if last is None:
        raise QpwmError(f"{path}, line 1: the file is empty, or has only comments.")
    reader = _Reader(preamble, last)
    for order, statement in enumerate(rest):
        reader.enter(order, statement)
    return reader.finished()


class _Reader:
    """Builds a `Pomdp` from a file's preamble, and then from its T, O and R statements in turn."""

    def __init__(self, preamble: dict[str, Statement], last: Statement) -> None:
        """Check and read the preamble. What it lacks is reported on the line of `last`."""
        for statement in preamble.values():
            _refuse_unknown_keyword(statement)
        if missing := [name for name in PREAMBLE if name not in preamble]:
            raise last.error(f"'{missing[0]}:' is missing. It must come before any T, O or R.")
        self._last, self._discount = last, float(preamble["discount"].number(0, 1))
        if (kind := preamble["values"].body.strip()) not in ("reward", "cost"):
            raise preamble["values"].error(f"values must be reward or cost, not {quoted(kind)}.")
        self._sign = 1 if kind == "reward" else -1

        self._names = {kind: _read_names(preamble[kind]) for kind in MAX_COUNT}
        n_states, n_actions, n_observations = map(len, self._names.values())
        if n_actions * n_states * (n_states + n_observations) > MAX_ENTRIES:
            raise preamble["states"].error(
                f"{n_actions:,} actions x {n_states:,} states x ({n_states:,} states + "
                f"{n_observations:,} observations) is over the limit of {MAX_ENTRIES:,}."
            )
        self._index = {kind: _index_of(names) for kind, names in self._names.items()}
        uniform = np.ones(n_states) / n_states
        self._start = self._read_start(preamble["start"]) if "start" in preamble else uniform
        self._chances = {
            "T": np.zeros((n_actions, n_states, n_states)),
            "O": np.zeros((n_actions, n_states, n_observations)),
        }
        # Where in the text each row of chances was last set, for an error about its sum.
        self._written_at = {head: np.zeros((n_actions, n_states), int) for head in self._chances}
        # By action and state, with None for a wildcard. The whole array would have four axes.
        self._rewards: dict[tuple[int | None, ...], list[_Reward]] = defaultdict(list)

    def enter(self, order: int, statement: Statement) -> None:
        """Record the chances or rewards of one T, O or R statement, the `order`-th in the file."""
        self._last, head = statement, statement.head
        if head not in _AXES:
            raise statement.error(f"'{head}:' must come before the first T, O or R.")
        found = _SELECTORS.match(statement.text, statement.start, statement.stop)
        words = [word for word in found.groups() if word] if found else []
        axes = _AXES[head]
        if not found or not len(axes) - 2 <= len(words) <= len(axes):
            form = " : ".join(kind[:-1] for kind in axes)
            raise statement.error(f"write '{head}: {form}', or all but the last one or two.")
        at = tuple([self._find(statement, axes[i], word, 2 * i) for i, word in enumerate(words)])
        shape = [len(self._names[kind]) for kind in axes[len(at) :]]
        rest = Statement(statement.path, statement.text, head, found.end(), statement.stop)
        if head == "R":
            values = rest.numbers(prod(shape)).reshape(shape) if shape else rest.number()
            key = tuple(None if isinstance(index, slice) else index for index in at[:2])
            self._rewards[key].append(_Reward(order, at[2:], values))
        else:
            self._chances[head][at] = self._read_chances(rest, shape)
            self._written_at[head][at[:2]] = statement.start

    def finished(self) -> Pomdp:
        """Check that all the chances add up, and give the POMDP that the file describes."""
        transitions, emissions = map(self._normalised, self._chances)
        states, actions, observations = self._names.values()
        rewards = [self._expected_rewards(action) for action in range(len(actions))]
        return Pomdp(
            states,
            actions,
            observations,
            self._discount,
            csr_array(self._start[None]),
            list(map(csr_array, transitions)),
            list(map(csr_array, emissions)),
            self._sign * np.column_stack(rewards),
        )

    def _find(self, statement: Statement, kind: str, word: str, place: int) -> Index:
        """Look up a state, action or observation by its name or number, or all of them by `*`.

        `place` is the word's number in the statement, for the line of an error.
        """
        if (index := self._index[kind].get(word)) is None and _COUNT.fullmatch(word):
            index = self._index[kind].get(str(int(word)))
        if index is None:
            names = self._names[kind]
            shown = ", ".join(names) if len(names) <= 8 else f"{names[0]} to {names[-1]}"
            raise statement.error(f"{quoted(word)} is none of the {kind}: {shown}.", place)
        return index

    def _read_start(self, statement: Statement) -> np.ndarray:
        """Read the start distribution: `uniform`, chances, or states to include or exclude."""
        n = len(self._names["states"])
        first = list(islice(statement.words(), 2))
        listed = statement.head != "start" or (first and _NAME.fullmatch(first[0]))
        one_number = len(first) == 1 and _COUNT.fullmatch(first[0]) and (n > 1 or first == ["0"])
        if statement.head == "start" and first == ["uniform"]:
            return np.ones(n) / n
        if not (listed or one_number):
            start = statement.numbers(n, 0, 1)
            if not _sums_to_one(start):
                raise statement.error(f"the start's chances add up to {start.sum():g}, not 1.")
            return start / start.sum()
        named = np.zeros(n, bool)
        for i, word in enumerate(statement.words()):
            named[self._find(statement, "states", word, i)] = True
        chosen = ~named if statement.head == "start exclude" else named
        if not chosen.any():
            raise statement.error("this leaves no state to start in.")
        return chosen / chosen.sum()

    def _read_chances(self, rest: Statement, shape: list[int]) -> np.ndarray | float:
        """Read a T or O statement's chances: numbers, `uniform`, `identity` or `reset`."""
        if not shape:
            return rest.number(0, 1)
        if (word := rest.body.strip()) == "uniform":
            return 1 / shape[-1]
        if word == "identity":
            if shape != [shape[0]] * 2:
                raise rest.error("identity needs a whole, square matrix.", 0)
            return np.eye(shape[0])
        if word == "reset":
            if rest.head != "T":
                raise rest.error("reset is for T alone.", 0)
            return self._start
        words = list(islice(rest.words(), 2))
        if words and words[0] in ("uniform", "identity", "reset"):
            raise rest.error(f"a keyword and its colon were expected, not {quoted(words[1])}.", 1)
        return rest.numbers(prod(shape), 0, 1).reshape(shape)

    def _normalised(self, head: str) -> np.ndarray:
        """Scale each row of T or O to a sum of exactly 1, in place. One far from 1 is refused."""
        chances = self._chances[head]
        faulty = np.argwhere(~_sums_to_one(chances))
        if len(faulty):
            action, state = faulty[0]
            row = f"{head}: {self._names['actions'][action]} : {self._names['states'][state]}"
            if at := self._written_at[head][action, state]:
                total = chances[action, state].sum()
                raise self._last._replace(start=at).error(
                    f"the chances of '{row}', last set here, add up to {total:g}, not 1."
                )
            raise self._last.error(f"the file ends here, with no chances for '{row}'.")
        chances /= chances.sum(-1, keepdims=True)
        return chances

    def _expected_rewards(self, action: int) -> np.ndarray:
        """Give an action's mean reward in each state, over the next state and the observation."""
        transitions, emissions = (chances[action] for chances in self._chances.values())

        def rewards_in(state: int | None) -> list[_Reward]:
            """List this action's R statements that name a state, or with None, that give `*`."""
            return self._rewards.get((action, state), []) + self._rewards.get((None, state), [])

        shared = rewards_in(None)
        expected = transitions @ _reward_on_arrival(shared, emissions)
        for state in range(len(expected)):
            if particular := rewards_in(state):
                on_arrival = _reward_on_arrival(shared + particular, emissions)
                expected[state] = transitions[state] @ on_arrival
        return expected


def _reward_on_arrival(rewards: Iterable[_Reward], emissions: np.ndarray) -> np.ndarray:
    """Give each next state's mean reward over the observation. Later statements override."""
    rewards = sorted(rewards, key=lambda reward: reward.order)
    by_observation = any(reward.at[1:] != (_ALL,) for reward in rewards)
    table = np.zeros(emissions.shape if by_observation else (len(emissions), 1))
    for reward in rewards:
        table[reward.at] = reward.values
    return np.einsum("so,so->s", table, emissions) if by_observation else table[:, 0]


def _refuse_unknown_keyword(statement: Statement) -> None:
    """Refuse a preamble statement with a colon in its body, which follows a misspelt keyword."""
    if ":" in statement.body:
        words = [statement.head, *islice(statement.words(), 1_000_000)]
        at = words.index(":") if ":" in words else 1
        raise statement.error(f"{quoted(words[at - 1])} is no keyword of the format.", at - 1)


def _index_of(names: tuple[str, ...]) -> dict[str, Index]:
    """Map each way to select among these names to its index: a name, a number, or `*`."""
    index: dict[str, Index] = {"*": _ALL}
    for number, name in enumerate(names):
        index[name] = index[str(number)] = number
    return index


def _read_names(statement: Statement) -> tuple[str, ...]:
    """Read the names of the states, actions or observations. A count gives numbers as names."""
    kind, limit = statement.head, MAX_COUNT[statement.head]
    words = list(islice(statement.words(), limit + 1))
    counted = len(words) == 1 and _COUNT.fullmatch(words[0])
    count = int(words[0]) if counted else len(words)
    if not 1 <= count <= limit:
        raise statement.error(f"there must be from 1 to {limit:,} {kind}; that is the limit.")
    if counted:
        return tuple(map(str, range(count)))
    seen = set()
    for i, word in enumerate(words):
        if not _NAME.fullmatch(word):
            cause = f"give one count of {kind}, or names that begin with a letter"
            raise statement.error(f"{cause}; {quoted(word)} is neither.", i)
        if word in seen:
            raise statement.error(f"{quoted(word)} is listed twice, so choose another name.", i)
        if word in KEYWORDS:
            raise statement.error(
                f"{quoted(word)} is a reserved word. Add its colon, or choose another name.", i
            )
        seen.add(word)
    return tuple(words)


def _sums_to_one(chances: np.ndarray) -> np.ndarray:
    """Flag the rows whose chances add up to 1, allowing for their rounding to six decimals."""
    return np.abs(chances.sum(-1) - 1) <= 1e-4 + 1e-6 * np.count_nonzero(chances, axis=-1)
