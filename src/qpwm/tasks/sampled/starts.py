"""The reset that a particle begins with, and the redrawing of what it has not shown.

Episodes and the filter share their resets, so an observation can give away which one it was, and
with it all that the reset drew. Its random words are therefore drawn again until the same
observations follow: a Gibbs move, which leaves the posterior as it is.

A site is one word. A `redrawn` has a draw, or NaN, for each site, and its last entry stands for
all the remaining words.

The belief stays too sure of a value that shows only through noise, or if `reset` draws over 624
words, or if the other values that fit lie far off, for which `twins.py` looks. Those are refused.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import count, islice
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from qpwm.tasks.gym.environment import Environment, Step

WORDS = 624  # of a Mersenne twister, whose later outputs follow from these
AS_DRAWN = np.zeros(0)
_ROUND = 16  # proposals that are spread evenly, which steadies the shares among so few particles
_TRIES = 96  # for one particle and group of sites, before the search narrows
_FEW = 4  # sites, which are probed one by one
_NUDGE, _LAST_BIT = 2**-14, 2**-32  # of a word's range
_Entries = set[tuple[int, int]]  # of observations, as (time, entry)


def started(env: "Environment", draw: float, redrawn: np.ndarray = AS_DRAWN) -> "tuple[Step, int]":
    """Also how many words may hide something: over `WORDS`, but no count, if they ran out."""
    if env.particles or env.by_seed:
        return env.reset(draw), 0
    words = list(_words(draw))
    for site, new in enumerate(redrawn.tolist()):
        if new == new and site < len(redrawn) - 1:
            words[site] = _untempered(int(new * 2**32))
        elif new == new:
            words[site:] = _words(new)[site:]
    step, following = env.traced_reset(words)
    return step, words.index(word) if (word := _untempered(following)) in words else WORDS + 1


def replayed(
    env: "Environment", path: Sequence[float], first: "Step", actions: Any
) -> "Iterator[Step]":
    """Each step of a path, which is the reset's draw and then each step's."""
    yield (step := env.kept(first))
    for action, draw in zip(actions, path[1:], strict=False):
        yield (step := env.kept(env.after(step, action, draw)))


class Replays:
    """One path under other resets. Resets that give equal states are played once."""

    def __init__(
        self,
        env: "Environment",
        path: Sequence[float],
        actions: Any,
        shown: Sequence[np.ndarray],
        last: "Step",
    ) -> None:
        """`shown` and `last` are the path's own observations and last step."""
        self._env, self._path, self._actions, self._shown = env, path, actions, shown
        first, self.taken = started(env, path[0])
        self.numbers, self.original = np.nan_to_num(env.all_numbers()), (AS_DRAWN, last)
        self._first_state = first.key[0]
        self._fitting: dict[Hashable, tuple[np.ndarray, Step]] = {first.key: self.original}

    def fit(self, redrawn: np.ndarray) -> "tuple[np.ndarray, Step] | None":
        """If it shows the same: the first `redrawn` that gave its state, and the last step."""
        return self._played(redrawn, started(self._env, self._path[0], redrawn)[0])[0]

    def output(self, site: int) -> float:
        """The draw that leaves this site as it is."""
        return _tempered(_words(self._path[0])[site]) / 2**32

    def probe(self, redrawn: np.ndarray) -> tuple[bool, _Entries]:
        """Whether it fits, and else where it first shows."""
        first, taken = started(self._env, self._path[0], redrawn)
        found, time, seen = self._played(redrawn, first)
        # Where it takes other words, all later numbers change, whatever this one is for.
        if taken != self.taken or _barely_differ(seen.tolist(), self._shown[time].tolist()):
            return found is not None, set()
        return found is not None, {
            (time, int(i)) for i in np.flatnonzero(seen != self._shown[time])
        }

    def words_taken(self, redrawn: np.ndarray) -> int:
        return started(self._env, self._path[0], redrawn)[1]

    def exceeds(self, redrawn: np.ndarray, time: int, entry: int) -> bool:
        """Say whether one entry of one observation is then above the history's own."""
        *_, step = islice(self._replayed(redrawn), time + 1)
        return bool(step.observation[entry] > self._shown[time][entry])

    def is_twin(self, redrawn: np.ndarray) -> bool:
        """Say whether it shows the same but for rounding, and yet ends in another state."""
        steps = list(self._replayed(redrawn))
        if len(steps) < len(self._shown) or steps[-1].ended:
            return False
        numbers = self._env.all_numbers()
        if not np.allclose([step.observation for step in steps], self._shown, 1e-5, 1e-5):
            return False
        self._env.restore(self._env.copy(self.original[1].state))
        own = self._env.all_numbers()
        return len(numbers) != len(own) or not np.allclose(numbers, own, 1e-3, 1e-3)

    def _replayed(self, redrawn: np.ndarray) -> "Iterator[Step]":
        first = started(self._env, self._path[0], redrawn)[0]
        for step in replayed(self._env, self._path, first, self._actions):
            yield step
            if step.ended:
                return

    def keeps_state(self, redrawn: np.ndarray) -> bool:
        return started(self._env, self._path[0], redrawn)[0].key[0] == self._first_state

    def changes(self, redrawn: np.ndarray) -> np.ndarray:
        """Give how far it moves each number of the first state."""
        started(self._env, self._path[0], redrawn)
        numbers = self._env.all_numbers()
        if len(numbers) != len(self.numbers):
            return np.full(len(self.numbers), np.inf)
        return np.abs(np.nan_to_num(numbers) - self.numbers)

    def _played(
        self, redrawn: np.ndarray, first: "Step"
    ) -> "tuple[tuple[np.ndarray, Step] | None, int, np.ndarray]":
        """Also the time and observation at which it went astray."""
        if not np.array_equal(first.observation, self._shown[0]):
            return None, 0, first.observation
        if (key := first.key) not in self._fitting:
            for time, step in enumerate(replayed(self._env, self._path, first, self._actions)):
                if step.ended or not np.array_equal(step.observation, self._shown[time]):
                    return None, time, step.observation
            self._fitting[key] = redrawn, step
        return self._fitting[key], 0, self._shown[0]


class Redrawer:
    """For one history. Sites that show in the same entry of an observation are redrawn together."""

    def __init__(self, replays: Replays, width: int, key: int) -> None:
        """`replays` is of any one of its particles."""
        self._width, self._key = width, key
        groups: list[tuple[list[int], _Entries]] = []
        pinned: dict[int, _Entries] = {}
        unseen = []
        self.showing: dict[int, _Entries] = {}  # where each site shows, if it does
        for site, loose, entries in self._probed(replays, range(min(replays.taken, width))):
            if entries:
                self.showing[site] = entries
            if not loose:
                # A normal number takes two words in a row.
                pinned.setdefault(site - 1 if site - 1 in pinned else site, set()).update(entries)
            elif not entries:
                unseen.append(site)
            else:
                tied = [one for one in groups if one[1] & entries]
                sites = [other for one in tied for other in one[0]]
                groups = [one for one in groups if one not in tied]
                groups.append(([*sites, site], entries.union(*(one[1] for one in tied))))
        self._groups = [sites for sites, _ in groups] + [unseen] * bool(unseen)
        self._proposals = [_proposals(key, sites[0], len(sites)) for sites in self._groups]
        self._spare, self._narrow = _proposals(key, width, width), [False] * len(self._groups)
        # A number that no nudge leaves unseen is known, unless it shows only in a mixture.
        exact = set().union(*pinned.values())
        mixed = len(pinned) > len(exact) > 0 or any(entries <= exact for _, entries in groups)
        self.stuck = mixed or replays.taken > WORDS  # so the belief may be too sure

    @property
    def confined(self) -> dict[int, _Entries]:
        """The sites that show, and that could so far be moved only a little or not at all."""
        wide = zip(self._groups, self._narrow, strict=True)
        free = {site for sites, narrow in wide if not narrow for site in sites}
        return {site: entries for site, entries in self.showing.items() if site not in free}

    def only(self, draws: dict[int, float]) -> np.ndarray:
        """Give a `redrawn` that changes these sites alone."""
        redrawn = np.full(max(self._width, max(draws) + 2), np.nan)
        return _with(redrawn, list(draws), list(draws.values()))

    def moved(self, replays: Replays) -> "tuple[np.ndarray, Step]":
        """A new `redrawn` for this particle, and its last step."""
        # Words that this reset did not take are free, and another may take them.
        free = (np.arange(self._width) >= replays.taken) & bool(self._groups)
        redrawn, found = np.where(free, next(self._spare), np.nan), None
        for group, sites in enumerate(self._groups):
            for trial in self._trials(replays, redrawn, group, sites):
                if fitting := replays.fit(trial):
                    redrawn, found = trial, fitting
                    break
        return found or replays.original

    def _probed(self, replays: Replays, sites: range) -> Iterator[tuple[int, bool, _Entries]]:
        """Each site, whether it can change at all, and where it shows."""
        trial = partial(_with, np.full(self._width, np.nan), sites)
        if len(sites) > _FEW:  # by halves, since a large reset is mostly hidden
            if all(replays.fit(trial(one)) for one in _round(self._key, sites[0], len(sites), -1)):
                yield from ((site, True, set()) for site in sites)
            else:
                yield from self._probed(replays, sites[: len(sites) // 2])
                yield from self._probed(replays, sites[len(sites) // 2 :])
            return
        for site in sites:
            if found := self._site(replays, site):
                yield site, *found

    def _site(self, replays: Replays, site: int) -> tuple[bool, _Entries] | None:
        """None for the low bits of a number, which would only stop rollouts being shared."""

        def shifted(by: float, word: int = site) -> np.ndarray:
            return _with(np.full(self._width, np.nan), [word], (replays.output(word) + by) % 1)

        if (changes := replays.changes(shifted(0.5))).any():
            # Beside the number's size, or beside what the word before, its high bits, does to it.
            sizes = np.minimum(np.abs(replays.numbers) + 0.01, 1000)
            high = np.nan_to_num(replays.changes(shifted(0.5, max(0, site - 1))), posinf=0)
            if (changes <= 1e-6 * np.maximum(sizes, high.max())).all():
                return None

        def pinned(word: int) -> bool:
            """Say whether a word is the high bits of a float that shows."""
            return not any(replays.fit(shifted(by, word)) for by in (_NUDGE, -_NUDGE))

        # The low bits of an observation's noise are in no state.
        unseen = replays.keeps_state(shifted(0.5)) and not replays.probe(shifted(0.5))[1]
        if unseen and site and pinned(site - 1):
            return None
        if pinned(site):
            return False, replays.probe(shifted(0.5))[1] | replays.probe(shifted(_NUDGE))[1]
        # Some numbers are made of a word's last bits.
        shifts = *_round(self._key, site, 1, -1)[:, 0], _NUDGE + _LAST_BIT, -_NUDGE - _LAST_BIT
        fits, entries = zip(*(replays.probe(shifted(by)) for by in shifts), strict=True)
        return any(fits), set().union(*entries)

    def _trials(
        self, replays: Replays, redrawn: np.ndarray, group: int, sites: list[int]
    ) -> Iterator[np.ndarray]:
        """Fresh draws; and where too few fit, ever nearer the present one, as in slice sampling."""
        trial = partial(_with, redrawn, sites)
        if not self._narrow[group]:
            yield from map(trial, islice(self._proposals[group], _TRIES))
            self._narrow[group], self.stuck = True, self.stuck or len(sites) > 1
        present = np.array([replays.output(site) for site in sites])
        high = next(self._proposals[group])
        low = high - 1
        for draws in islice(self._proposals[group], _TRIES // 3):
            shift = low + draws * (high - low)
            yield trial((present + shift) % 1)
            low, high = np.where(shift < 0, shift, low), np.where(shift < 0, high, shift)


def _with(redrawn: np.ndarray, sites: Sequence[int], draws: Any) -> np.ndarray:
    changed = redrawn.copy()
    changed[sites] = draws
    return changed


def _barely_differ(some: list[float], others: list[float]) -> bool:
    pairs = zip(some, others, strict=True)
    return (
        some != others
        and len(some) == len(others)
        and all(abs(a - b) <= 1e-6 * min(abs(b) + 0.01, 1000) for a, b in pairs)
    )


def _proposals(key: int, site: int, size: int) -> Iterator[np.ndarray]:
    for number in count():
        yield from _round(key, site, size, number)


@lru_cache(maxsize=1024)
def _round(key: int, site: int, size: int, number: int) -> np.ndarray:
    """[_ROUND, size], a Latin hypercube."""
    rng = np.random.default_rng([key, site, number + 1])
    return (rng.random((_ROUND, size)).argsort(0) + rng.random((_ROUND, size))) / _ROUND


@lru_cache(maxsize=4)
def _words(draw: float) -> list[int]:
    return np.random.PCG64(int(draw * 2**53)).random_raw(WORDS // 2).view(np.uint32).tolist()


def _tempered(word: int) -> int:
    """What a Mersenne twister gives for this word."""
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


def _untempered(output: int) -> int:
    """The inverse."""
    word = output ^ output >> 18
    word ^= word << 15 & 0xEFC60000
    mixed = word
    for _ in range(4):
        word = mixed ^ word << 7 & 0x9D2C5680
    return word ^ word >> 11 ^ word >> 22
