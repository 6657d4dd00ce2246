"""Ordinary action-observation tests: take fixed actions, and record all that is then observed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, product, zip_longest
from typing import ClassVar

import numpy as np

from qpwm.streams import stream, uniform


@dataclass(frozen=True)
class Walks:
    """Ordinary tests, each a probe and then fixed actions. A subclass says what the outcome is."""

    probe_numbers: np.ndarray  # [T]; 0 is the no-op
    actions: np.ndarray  # [T, L]
    lengths: np.ndarray  # [T]
    weights: np.ndarray  # [T], summing to 1
    outcome_values: ClassVar[np.ndarray | None] = None

    @property
    def probed(self) -> np.ndarray:
        """Whether each test [T] starts with a probe other than the no-op."""
        return self.probe_numbers > 0


def walks(n_actions: int, n_probes: int, steps: int, count: int) -> Walks:
    """Make about `count` equally weighted ordinary tests of at most `steps` actions.

    Every action alone comes first, even if that passes `count`. Longer sequences follow, taking
    their lengths in turn. Each sequence is tried after every probe.
    """
    by_length = [_sequences(n_actions, length, count) for length in range(steps, 1, -1)]
    dealt = chain(product(range(n_actions)), _in_turn(*by_length))
    tests = islice(product(dealt, range(n_probes)), max(count, n_actions * n_probes))
    sequences, probes = zip(*tests, strict=True)
    return Walks(
        np.array(probes, np.int32),
        np.array([actions + (0,) * (steps - len(actions)) for actions in sequences], np.int32),
        np.array([len(actions) for actions in sequences], np.int32),
        np.full(len(sequences), 1 / len(sequences)),
    )


def _sequences(n_actions: int, length: int, count: int) -> list[tuple[int, ...]]:
    """Give up to `count` distinct action sequences of one length.

    Random ones alternate with those that repeat a single action, which chance would seldom give.
    """
    draws = uniform(stream(0, "sequences", length), *np.ogrid[: 20 * count, :length])
    random = map(tuple, (n_actions * draws).astype(int).tolist())
    repeated = [((a + length) % n_actions,) * length for a in range(n_actions)]
    both = (random, repeated) if length % 2 else (repeated, random)
    return list(dict.fromkeys(_in_turn(*both)))[:count]


def _in_turn(*sources: Iterable[tuple[int, ...]]) -> Iterator[tuple[int, ...]]:
    """Take a sequence from each source in turn, until all have run out."""
    return filter(None, chain.from_iterable(zip_longest(*sources)))
