"""Ordinary action-observation tests: take fixed actions, and record all that is then observed."""

from dataclasses import dataclass
from itertools import chain, islice, product, zip_longest
from typing import ClassVar

import numpy as np

from qpwm.streams import stream, uniform


@dataclass(frozen=True)
class Walks:
    """As they are for a black box, whose observations are projected to one number."""

    probe_numbers: np.ndarray  # [T]; 0 is the no-op
    actions: np.ndarray  # [T, L]
    lengths: np.ndarray  # [T]
    weights: np.ndarray  # [T], summing to 1
    outcome_values: ClassVar[np.ndarray | None] = None

    @property
    def probed(self) -> np.ndarray:
        return self.probe_numbers > 0


def walks(n_actions: int, n_probes: int, steps: int, count: int) -> Walks:
    """Every action alone, after every probe; then up to `count`, dealt round the longer lengths."""
    each = (_sequences(n_actions, length, count) for length in range(steps, 1, -1))
    dealt = chain(product(range(n_actions)), filter(None, chain.from_iterable(zip_longest(*each))))
    tests = islice(product(dealt, range(n_probes)), max(count, n_actions * n_probes))
    sequences, probes = zip(*tests, strict=True)
    return Walks(
        np.array(probes, np.int32),
        np.array([own + (0,) * (steps - len(own)) for own in sequences], np.int32),
        np.array([len(own) for own in sequences], np.int32),
        np.full(len(sequences), 1 / len(sequences)),
    )


def _sequences(n_actions: int, length: int, count: int) -> list[tuple[int, ...]]:
    """Random ones, in turn with each action repeated, which chance would seldom give."""
    draws = uniform(stream(0, "sequences", length), *np.ogrid[: 20 * count, :length])
    random = map(tuple, (n_actions * draws).astype(int).tolist())
    repeated = [((a + length) % n_actions,) * length for a in range(n_actions)]
    both = (random, repeated) if length % 2 else (repeated, random)
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*both)))))[:count]
