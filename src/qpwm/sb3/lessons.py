"""Beginnings of episodes with targets, and the recent ones that a callback teaches from."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from torch.utils._pytree import tree_leaves

_KEPT_STEPS, _KEPT_BYTES = 500_000, 2**29


class Lesson(NamedTuple):
    """The beginning of an episode, with a target at some of its steps."""

    observations: Any  # [L, ...], or a dict of such, before any VecNormalize
    length: int  # L
    steps: np.ndarray  # [C]
    targets: np.ndarray  # [C, ...]

    @property
    def size(self) -> int:
        """Its bytes."""
        return sum(part.nbytes for part in tree_leaves([self.observations, self.targets]))


class Lessons:
    """The latest lessons, up to 500,000 steps or half a gigabyte."""

    def __init__(self) -> None:
        self._kept: deque[Lesson] = deque()
        self._steps = self._bytes = 0
        self.met = 0  # the forgotten ones too

    @property
    def mean_length(self) -> float:
        """Of those that are kept."""
        return self._steps / len(self._kept)

    def add(self, lesson: Lesson) -> None:
        """Keep one more, and forget the oldest if there are too many."""
        self._kept.append(lesson)
        self._steps, self._bytes = self._steps + lesson.length, self._bytes + lesson.size
        self.met += 1
        while len(self._kept) > 1 and (self._steps > _KEPT_STEPS or self._bytes > _KEPT_BYTES):
            oldest = self._kept.popleft()
            self._steps, self._bytes = self._steps - oldest.length, self._bytes - oldest.size

    def drawn(self, count: int, rng: np.random.Generator) -> list[Lesson]:
        """Draw so many different ones, or all."""
        chosen = rng.choice(len(self._kept), min(count, len(self._kept)), replace=False)
        return [self._kept[at] for at in chosen]


def joined(lessons: list[Lesson]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the cuts of several lessons together: each one's lesson, its step and its target."""
    return (
        np.repeat(np.arange(len(lessons)), [len(lesson.steps) for lesson in lessons]),
        np.concatenate([lesson.steps for lesson in lessons]),
        np.concatenate([lesson.targets for lesson in lessons]),
    )
