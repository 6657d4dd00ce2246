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
    order: int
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
    def __init__(self, preamble: dict[str, Statement], last: Statement) -> None:
        for one in (one for one in preamble.values() if ":" in one.body):
            words = [one.head, *islice(one.words(), 1_000_000)]
            at = words.index(":") if ":" in words else 1
            raise one.error(f"{quoted(words[at - 1])} is no keyword of the format.", at - 1)
        if missing := [name for name in PREAMBLE if name not in preamble]:
            raise last.error(f"'{missing[0]}:' is missing. It must come before any T, O or R.")
        self._last, self._discount = last, float(preamble["discount"].number(0, 1))
        if (kind := preamble["values"].body.strip()) not in ("reward", "cost"):
            raise preamble["values"].error(f"values must be reward or cost, not {quoted(kind)}.")
        self._sign = 1 if kind == "reward" else -1

        self._names = {kind: _names(preamble[kind]) for kind in MAX_COUNT}
        s, a, o = map(len, self._names.values())
        if a * s * (s + o) > MAX_ENTRIES:
            raise preamble["states"].error(
                f"{a:,} actions x {s:,} states x ({s:,} states + {o:,} observations) is over the "
                f"limit of {MAX_ENTRIES:,}."
            )
        self._index: dict[str, dict[str, Index]] = {
            kind: {"*": _ALL, **{name: i for i, own in enumerate(names) for name in (own, str(i))}}
            for kind, names in self._names.items()
        }
        self._start = self._read_start(preamble["start"]) if "start" in preamble else np.ones(s) / s
        self._chances = {"T": np.zeros((a, s, s)), "O": np.zeros((a, s, o))}
        self._written_at = {head: np.zeros((a, s), int) for head in self._chances}
        # By action and state, with None for a wildcard. The whole array would have four axes.
        self._rewards: dict[tuple[int | None, ...], list[_Reward]] = defaultdict(list)

    def enter(self, order: int, statement: Statement) -> None:
        self._last, head = statement, statement.head
        if head not in _AXES:
            raise statement.error(f"'{head}:' must come before the first T, O or R.")
        found = _SELECTORS.match(statement.text, statement.start, statement.stop)
        words, axes = [word for word in found.groups() if word] if found else [], _AXES[head]
        if not found or not len(axes) - 2 <= len(words) <= len(axes):
            form = " : ".join(kind[:-1] for kind in axes)
            raise statement.error(f"write '{head}: {form}', or all but the last one or two.")
        at = tuple([self._find(statement, axes[i], word, 2 * i) for i, word in enumerate(words)])
        shape = [len(self._names[kind]) for kind in axes[len(at) :]]
        rest = Statement(statement.path, statement.text, head, found.end(), statement.stop)
        if head == "R":
            values = rest.numbers(prod(shape)).reshape(shape) if shape else rest.number()
            key = tuple(None if isinstance(one, slice) else one for one in at[:2])
            self._rewards[key].append(_Reward(order, at[2:], values))
        else:
            self._chances[head][at] = self._read_chances(rest, shape)
            self._written_at[head][at[:2]] = statement.start

    def finished(self) -> Pomdp:
        transitions, emissions = map(self._normalised, self._chances)
        states, actions, observations = self._names.values()
        return Pomdp(
            states,
            actions,
            observations,
            self._discount,
            csr_array(self._start[None]),
            list(map(csr_array, transitions)),
            list(map(csr_array, emissions)),
            self._sign * np.column_stack([self._expected(a) for a in range(len(actions))]),
        )

    def _find(self, statement: Statement, kind: str, word: str, place: int) -> Index:
        if (index := self._index[kind].get(word)) is None and _COUNT.fullmatch(word):
            index = self._index[kind].get(str(int(word)))
        if index is None:
            names = self._names[kind]
            shown = ", ".join(names) if len(names) <= 8 else f"{names[0]} to {names[-1]}"
            raise statement.error(f"{quoted(word)} is none of the {kind}: {shown}.", place)
        return index

    def _read_start(self, statement: Statement) -> np.ndarray:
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
        if (words := list(islice(rest.words(), 2)))[:1] in (["uniform"], ["identity"], ["reset"]):
            raise rest.error(f"a keyword and its colon were expected, not {quoted(words[1])}.", 1)
        return rest.numbers(prod(shape), 0, 1).reshape(shape)

    def _normalised(self, head: str) -> np.ndarray:
        chances = self._chances[head]
        for a, s in np.argwhere(~_sums_to_one(chances))[:1]:
            row = f"{head}: {self._names['actions'][a]} : {self._names['states'][s]}"
            if at := self._written_at[head][a, s]:
                cause = f"the chances of '{row}', last set here, add up to {chances[a, s].sum():g}"
                raise self._last._replace(start=at).error(f"{cause}, not 1.")
            raise self._last.error(f"the file ends here, with no chances for '{row}'.")
        chances /= chances.sum(-1, keepdims=True)
        return chances

    def _expected(self, action: int) -> np.ndarray:
        """Each state's mean reward over the next state and the observation."""
        transitions, emissions = (chances[action] for chances in self._chances.values())

        def about(state: int | None) -> list[_Reward]:
            return [one for a in (action, None) for one in self._rewards.get((a, state), [])]

        shared = about(None)
        expected = transitions @ _on_arrival(shared, emissions)
        for state in range(len(expected)):
            if own := about(state):
                expected[state] = transitions[state] @ _on_arrival([*shared, *own], emissions)
        return expected


def _on_arrival(rewards: Iterable[_Reward], emissions: np.ndarray) -> np.ndarray:
    """Each next state's mean reward over the observation, with later lines over earlier ones."""
    rewards = sorted(rewards, key=lambda one: one.order)
    by_observation = any(one.at[1:] != (_ALL,) for one in rewards)
    table = np.zeros(emissions.shape if by_observation else (len(emissions), 1))
    for one in rewards:
        table[one.at] = one.values
    return np.einsum("so,so->s", table, emissions) if by_observation else table[:, 0]


def _names(statement: Statement) -> tuple[str, ...]:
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
        if word in seen or word in KEYWORDS:
            cause = (
                "is listed twice, so" if word in seen else "is a reserved word. Add its colon, or"
            )
            raise statement.error(f"{quoted(word)} {cause} choose another name.", i)
        seen.add(word)
    return tuple(words)


def _sums_to_one(chances: np.ndarray) -> np.ndarray:
    """With room for each entry's rounding to six decimals."""
    return np.abs(chances.sum(-1) - 1) <= 1e-4 + 1e-6 * np.count_nonzero(chances, axis=-1)
