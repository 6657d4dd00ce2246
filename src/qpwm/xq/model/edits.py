"""Find the smallest edit of the inputs that fits another outcome within the invariants.

This is the paper's Definition 10. An edit is the logarithm of each input's factor, and its size the
sum of their absolute values. The paper gives no distance; this one has no units, and prefers to
change few inputs. The search tries each input alone, and a greedy path through all. An edit for
which the sampler raises `ValueError` or `ArithmeticError` is not allowed. An invariant that the
model breaks unedited does not bind, since it would forbid every edit and reward a fault.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import isfinite
from typing import NamedTuple

import numpy as np

from qpwm.xq.model.definition import Runs

_STEPS = 10  # from no edit to the largest
_HALVINGS = 10  # of a step
# The shares of the largest edit to try: finer near 0, where a fragile model has poles and peaks.
_SHARES = (
    0,
    *np.geomspace(0.001, 1 / _STEPS, 12, endpoint=False),
    *np.arange(1, _STEPS + 1) / _STEPS,
)

Edit = tuple[float, ...]  # the logarithm of each input's factor


class _Edited(NamedTuple):
    """What the model gives after an edit."""

    summary: float
    allowed: bool  # it ran, and broke no invariant that binds


class Search:
    """Searches for the smallest edit of the inputs that brings the summary to another outcome.

    The invariants named in `ignored` do not bind.
    """

    def __init__(self, runs: Runs, ignored: list[str]) -> None:
        self._runs, self._ignored, self._limit = runs, set(ignored), runs.model.max_edit
        self._origin: Edit = (0.0,) * len(runs.model.inputs)
        self._axes = [sign * axis for axis in np.eye(len(self._origin)) for sign in (1, -1)]
        self._at = cache(self._evaluate)

    def nearest(self, outcome: float) -> Edit | None:
        """Return the smallest edit found that fits the outcome, or None if none was found.

        It is the best of changing one input alone, and of a path that may change several.
        """
        self._outcome = outcome
        self._side = np.sign(outcome - self._at(self._origin).summary)
        if self._gap(self._origin) <= 0:
            return self._origin
        found = [edit for axis in self._axes for edit in self._along_axis(axis)]
        return min([*found, *self._along_greedy_path()], key=size, default=None)

    def _gap(self, edit: Edit) -> float:
        """Say how far an edit's summary falls short of the outcome, beyond the tolerance.

        It is 0 or less once the outcome is reached or passed, and NaN if the model fails.
        """
        return self._side * (self._outcome - self._at(edit).summary) - self._runs.model.tolerance

    def _evaluate(self, edit: Edit) -> _Edited:
        """Run the model with its inputs edited."""
        runs, named = self._runs, self._runs.model.inputs.items()
        changes = {name: value * np.exp(x) for (name, value), x in zip(named, edit, strict=True)}
        try:
            with np.errstate(all="ignore"):
                samples, inputs = runs.sample(changes)
                summary, broken = runs.summary(samples), runs.broken_invariants(samples, inputs)
        except (ArithmeticError, ValueError):  # such as a chance above 1: no model at all
            return _Edited(np.nan, False)
        return _Edited(summary, isfinite(summary) and self._ignored.issuperset(broken))

    def _along_axis(self, axis: np.ndarray) -> Iterator[Edit]:
        """Yield the edits that fit the outcome by moving one input in one direction."""
        points = [_moved(self._origin, axis * self._limit * share) for share in _SHARES]
        for short, far in pairwise(points):
            if self._gap(short) > 0 and not self._gap(far) > 0:  # which is NaN if the model fails
                yield from self._crossing(short, far)

    def _along_greedy_path(self) -> Iterator[Edit]:
        """Yield the edit, if any, at which a greedy path through all inputs fits the outcome.

        Each step takes the move that closes the gap fastest, shortened if that is forbidden.
        """
        edit, longest = self._origin, self._limit / _STEPS
        for _ in range(4 * _STEPS):
            moves = [(self._allowed_move(edit, longest * axis), axis) for axis in self._axes]
            rates = {
                to: (self._gap(edit) - self._gap(to)) / abs(axis @ np.subtract(to, edit))
                for to, axis in moves
                if to != edit
            }
            best = max(rates, key=rates.__getitem__, default=edit)
            if not rates.get(best, 0) > 0 or size(edit) >= self._limit:
                return
            if self._gap(best) <= 0:
                yield from self._crossing(edit, best)
                return
            edit = best

    def _allowed_move(self, edit: Edit, move: np.ndarray) -> Edit:
        """Return the edit after a move, halved until it is allowed, or else the edit unmoved.

        A move that widens the gap is not worth halving.
        """
        for halving in range(_HALVINGS // 2):
            to = _moved(edit, move / 2**halving)
            if self._gap(to) >= self._gap(edit):
                break
            if self._at(to).allowed:
                return to
        return edit

    def _crossing(self, short: Edit, far: Edit) -> Iterator[Edit]:
        """Bisect between an edit that falls short and one that does not, and yield the fit.

        Nothing is yielded if the summary jumps over the outcome, or if that edit is not allowed.
        """
        for _ in range(_HALVINGS):
            middle = _moved(short, np.subtract(far, short) / 2)
            short, far = (middle, far) if self._gap(middle) > 0 else (short, middle)
        slack = max(2 * self._runs.model.tolerance, 0.01 * self._gap(self._origin))
        if self._at(far).allowed and 0 <= -self._gap(far) <= slack and size(far) <= self._limit:
            yield far


def size(edit: Edit) -> float:
    """Measure an edit: the sum of the absolute logarithms of its factors."""
    return sum(map(abs, edit))


def _moved(edit: Edit, move: np.ndarray) -> Edit:
    """Add a move to an edit."""
    return tuple(np.add(edit, move).round(12).tolist())  # so that one point is cached once
