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
from math import isnan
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
    """Reset the environment from a draw, with the random words that `redrawn` replaces.

    It gives the first step, and how many words the reset took: `WORDS + 1` if they ran out, and 0
    if it was not traced.
    """
    if env.particles or env.by_seed:
        return env.reset(draw), 0
    words = list(_words(draw))
    for site, new in enumerate(redrawn.tolist()):
        if isnan(new):
            continue
        if site < len(redrawn) - 1:
            words[site] = _untempered(int(new * 2**32))
        else:
            words[site:] = _words(new)[site:]
    step, following = env.traced_reset(words)
    next_word = _untempered(following)
    return step, words.index(next_word) if next_word in words else WORDS + 1


def replayed(
    env: "Environment", path: Sequence[float], first: "Step", actions: Any
) -> "Iterator[Step]":
    """Yield an episode's steps, from its first. `path` is the reset's draw, then each step's."""
    step = env.kept(first)
    yield step
    for action, draw in zip(actions, path[1:], strict=False):
        step = env.kept(env.after(step, action, draw))
        yield step


class Replays:
    """Replays one particle's actions and luck from other resets, to see which show the same.

    Resets that give equal states are played once.
    """

    def __init__(
        self,
        env: "Environment",
        path: Sequence[float],
        actions: Any,
        shown: Sequence[np.ndarray],
        last: "Step",
    ) -> None:
        """Take a particle's path, with the observations `shown` on it and its `last` step."""
        self._env, self._path, self._actions, self._shown = env, path, actions, shown
        first, self.taken = started(env, path[0])
        self.numbers, self.original = np.nan_to_num(env.all_numbers()), (AS_DRAWN, last)
        self._first_state = first.key[0]
        self._fitting: dict[Hashable, tuple[np.ndarray, Step]] = {first.key: self.original}

    def fit(self, redrawn: np.ndarray) -> "tuple[np.ndarray, Step] | None":
        """Give None unless a redrawn reset shows the same history, and then (redrawn, last step).

        That `redrawn` is the first one which gave the same state.
        """
        return self._played(redrawn, started(self._env, self._path[0], redrawn)[0])[0]

    def output(self, site: int) -> float:
        """Give the draw that leaves this site as it is."""
        return _tempered(_words(self._path[0])[site]) / 2**32

    def probe(self, redrawn: np.ndarray) -> tuple[bool, _Entries]:
        """Say whether a redrawn reset shows the same history, and which entries first differ."""
        first, taken = started(self._env, self._path[0], redrawn)
        found, time, seen = self._played(redrawn, first)
        # Where it takes other words, all later numbers change, whatever this one is for.
        if taken != self.taken or _barely_differ(seen.tolist(), self._shown[time].tolist()):
            return found is not None, set()
        differing = np.flatnonzero(seen != self._shown[time]).tolist()
        return found is not None, {(time, entry) for entry in differing}

    def words_taken(self, redrawn: np.ndarray) -> int:
        """Count the random words that a redrawn reset takes."""
        return started(self._env, self._path[0], redrawn)[1]

    def exceeds(self, redrawn: np.ndarray, time: int, entry: int) -> bool:
        """Say whether a redrawn reset raises one entry of one observation above the history's."""
        *_, step = islice(self._replayed(redrawn), time + 1)
        return bool(step.observation[entry] > self._shown[time][entry])

    def is_twin(self, redrawn: np.ndarray) -> bool:
        """Say whether a redrawn reset shows the same but for rounding, yet ends elsewhere."""
        steps = list(self._replayed(redrawn))
        if len(steps) < len(self._shown) or steps[-1].ended:
            return False
        numbers = self._env.all_numbers()
        if not np.allclose([step.observation for step in steps], self._shown, 1e-5, 1e-5):
            return False
        self._env.restore(self._env.copy(self.original[1].state))
        original = self._env.all_numbers()
        return len(numbers) != len(original) or not np.allclose(numbers, original, 1e-3, 1e-3)

    def _replayed(self, redrawn: np.ndarray) -> "Iterator[Step]":
        """Yield the steps that follow a redrawn reset, until the path or the episode ends."""
        first = started(self._env, self._path[0], redrawn)[0]
        for step in replayed(self._env, self._path, first, self._actions):
            yield step
            if step.ended:
                return

    def keeps_state(self, redrawn: np.ndarray) -> bool:
        """Say whether a redrawn reset leaves the first state as it was."""
        return started(self._env, self._path[0], redrawn)[0].key[0] == self._first_state

    def changes(self, redrawn: np.ndarray) -> np.ndarray:
        """Give how far a redrawn reset moves each number of the first state."""
        started(self._env, self._path[0], redrawn)
        numbers = self._env.all_numbers()
        if len(numbers) != len(self.numbers):
            return np.full(len(self.numbers), np.inf)
        return np.abs(np.nan_to_num(numbers) - self.numbers)

    def _played(
        self, redrawn: np.ndarray, first: "Step"
    ) -> "tuple[tuple[np.ndarray, Step] | None, int, np.ndarray]":
        """Replay from a first step, and give what `fit` does, and where it went astray.

        That is the time and the observation at which it first differed from the history.
        """
        if not np.array_equal(first.observation, self._shown[0]):
            return None, 0, first.observation
        if (key := first.key) not in self._fitting:
            for time, step in enumerate(replayed(self._env, self._path, first, self._actions)):
                if step.ended or not np.array_equal(step.observation, self._shown[time]):
                    return None, time, step.observation
            self._fitting[key] = redrawn, step
        return self._fitting[key], 0, self._shown[0]


class Redrawer:
    """Redraws, for the particles of one history, the words of a reset that the history left open.

    Sites that show in the same entry of an observation are redrawn together.
    """

    def __init__(self, replays: Replays, width: int, key: int) -> None:
        """Try changing each site of any one particle's reset, and group the sites that can move."""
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
                tied = [(sites, shown) for sites, shown in groups if shown & entries]
                tied_sites = [other for sites, _ in tied for other in sites]
                groups = [group for group in groups if group not in tied]
                groups.append(([*tied_sites, site], entries.union(*(shown for _, shown in tied))))
        self._groups = [sites for sites, _ in groups]
        if unseen:
            self._groups.append(unseen)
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
        return _with_draws(redrawn, list(draws), list(draws.values()))

    def moved(self, replays: Replays) -> "tuple[np.ndarray, Step]":
        """Redraw one particle's reset, group by group, and give its `redrawn` and last step."""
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
        """Yield each of these sites, whether it can change at all, and where it shows."""
        trial = partial(_with_draws, np.full(self._width, np.nan), sites)
        if len(sites) > _FEW:  # by halves, since a large reset is mostly hidden
            if all(
                replays.fit(trial(draws))
                for draws in _latin_round(self._key, sites[0], len(sites), -1)
            ):
                yield from ((site, True, set()) for site in sites)
            else:
                yield from self._probed(replays, sites[: len(sites) // 2])
                yield from self._probed(replays, sites[len(sites) // 2 :])
            return
        for site in sites:
            if found := self._probe_site(replays, site):
                yield site, *found

    def _probe_site(self, replays: Replays, site: int) -> tuple[bool, _Entries] | None:
        """Try changing one site, and say whether it can change and in which entries it shows.

        It gives None for the low bits of a number: redrawing those would only stop rollouts being
        shared.
        """

        def shifted(by: float, word: int = site) -> np.ndarray:
            """Give a `redrawn` that moves one word by this share of its range."""
            return _with_draws(
                np.full(self._width, np.nan), [word], (replays.output(word) + by) % 1
            )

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
        shifts = (
            *_latin_round(self._key, site, 1, -1)[:, 0],
            _NUDGE + _LAST_BIT,
            -_NUDGE - _LAST_BIT,
        )
        fits, entries = zip(*(replays.probe(shifted(by)) for by in shifts), strict=True)
        return any(fits), set().union(*entries)

    def _trials(
        self, replays: Replays, redrawn: np.ndarray, group: int, sites: list[int]
    ) -> Iterator[np.ndarray]:
        """Yield proposals for one group of sites, to be tried in turn until one fits.

        Fresh draws come first. If none fits, they come ever nearer the present one, as in slice
        sampling.
        """
        trial = partial(_with_draws, redrawn, sites)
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


def _with_draws(redrawn: np.ndarray, sites: Sequence[int], draws: Any) -> np.ndarray:
    """Give a copy of a `redrawn` with these draws at these sites."""
    changed = redrawn.copy()
    changed[sites] = draws
    return changed


def _barely_differ(numbers: list[float], others: list[float]) -> bool:
    """Say whether two lists of numbers differ, but by no more than rounding."""
    pairs = zip(numbers, others, strict=True)
    return (
        numbers != others
        and len(numbers) == len(others)
        and all(abs(a - b) <= 1e-6 * min(abs(b) + 0.01, 1000) for a, b in pairs)
    )


def _proposals(key: int, site: int, size: int) -> Iterator[np.ndarray]:
    """Yield draws for a group of `size` sites without end, in evenly spread rounds."""
    for number in count():
        yield from _latin_round(key, site, size, number)


@lru_cache(maxsize=1024)
def _latin_round(key: int, site: int, size: int, number: int) -> np.ndarray:
    """Give one round of draws [_ROUND, size], spread evenly as a Latin hypercube."""
    rng = np.random.default_rng([key, site, number + 1])
    return (rng.random((_ROUND, size)).argsort(0) + rng.random((_ROUND, size))) / _ROUND


@lru_cache(maxsize=4)
def _words(draw: float) -> list[int]:
    """Give the 624 words of the Mersenne twister's state that a reset's draw stands for."""
    return np.random.PCG64(int(draw * 2**53)).random_raw(WORDS // 2).view(np.uint32).tolist()


def _tempered(word: int) -> int:
    """Give the number that a Mersenne twister outputs for this word of its state."""
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


def _untempered(output: int) -> int:
    """Give the word of a Mersenne twister's state from which it outputs this number."""
    word = output ^ output >> 18
    word ^= word << 15 & 0xEFC60000
    mixed = word
    for _ in range(4):
        word = mixed ^ word << 7 & 0x9D2C5680
    return word ^ word >> 11 ^ word >> 22
