"""What makes a calculation count: it rests on the memo's numbers, and it could have failed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import fsum, isclose

from qpwm.errors import QpwmError
from qpwm.xq.figures import Figure, derive, figures_in, read_figure
from qpwm.xq.judge.arithmetic import evaluate, numbers_in

CONSTANTS = 0, 1, 2, 4, 12, 100, 1000  # for returns, midpoints, quarters, months and units
_NUDGE = 1e-3


class Stated:
    """The numbers in a memo, by size alone, since prose says "a fall of 20%" for -20%."""

    def __init__(self, memo: str) -> None:
        figures = sorted(figures_in(memo), key=lambda one: -one.rounding)
        self._figures = {one.value: one for one in figures}  # each at its most precise
        self._counts = Counter(one.value for one in figures)
        self._exact = {0.0, 1.0}

    def take_as_exact(self, figures: Iterable[Figure]) -> None:
        self._exact |= {one.value for one in figures}

    def twice(self, figure: Figure) -> bool:
        return self._counts[abs(figure.value)] > 1

    def quoted(self, written: str, field: str) -> Figure:
        """At the memo's precision, so that the judge cannot pass a number by rounding it."""
        figure = read_figure(written, field)
        if abs(figure.value) not in self._figures:
            raise QpwmError(f"{field}: the memo does not state {written}.")
        return figure._replace(rounding=self._figures[abs(figure.value)].rounding)

    def computed(self, expression: str) -> Figure:
        """An expression's value and rounding, if all of its numbers are the memo's."""
        numbers = numbers_in(expression)
        if foreign := [n for n in numbers if n not in self._figures and n not in CONSTANTS]:
            raise QpwmError(
                f"The memo does not state {foreign[0]:g}. Write the whole calculation with its "
                f"numbers and the constants {CONSTANTS}."
            )
        self.check_used(expression)
        inputs = [self._figures[n] for n in numbers if n in self._figures.keys() - self._exact]
        sizes = [one.value for one in inputs]
        return derive(
            lambda *new: evaluate(expression, dict(zip(sizes, new, strict=True))), *inputs
        )

    def check_used(self, expression: str) -> None:
        if not self._figures.keys() & numbers_in(expression):
            raise QpwmError("The evaluation uses none of the memo's numbers.")


def restates(expression: str, stated: Figure) -> bool:
    """Whether it would give the stated number whatever that was, as 84 * 1 and 84 + 5 - 5 do."""
    size = abs(stated.value)
    return all(
        isclose(abs(evaluate(expression, {size: other})), other)
        for other in (size, size + _NUDGE * (size or 1))
    )


def reweights(expression: str, prices: Sequence[float]) -> bool:
    """Whether it is an average of the scenario prices, with weights that sum to one."""
    value = evaluate(expression)
    weights = {p: (evaluate(expression, {p: p + _NUDGE}) - value) / _NUDGE for p in prices}
    return (
        min(weights.values()) >= 0
        and isclose(fsum(weights.values()), 1, rel_tol=1e-6)
        and isclose(fsum(price * weight for price, weight in weights.items()), value, rel_tol=1e-6)
    )
