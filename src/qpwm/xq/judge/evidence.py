"""What makes a calculation count: it rests on the memo's numbers, and it could have failed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import fsum, isclose

from qpwm.errors import QpwmError
from qpwm.xq.judge.arithmetic import evaluate, numbers_in, tokens_of
from qpwm.xq.memo.figures import Figure, Kind, close, derive, read_figure, readings_in

CONSTANTS = 0, 1, 2, 4, 12, 100, 1000  # for returns, midpoints, quarters, months and units
_NUDGE = 1e-3
_LONGEST_BRIDGE = 25  # tokens


class Stated:
    """The numbers in a memo, by size alone, since prose says "a fall of 20%" for -20%."""

    def __init__(self, memo: str) -> None:
        readings = list(readings_in(memo))
        # Each at its most precise. The digits of 92.0% stand for 92 only if nothing else does.
        written = sorted((one for one, _ in readings), key=lambda one: -one.rounding)
        bare = sorted((one for _, one in readings), key=lambda one: -one.rounding)
        self._figures = {one.value: one for one in (*bare, *written)}
        self._by_currency = {(one.value, one.currency): one for one in written}
        self._counts = Counter(one.value for one in written)
        self._digits = {(one.value, digits.value) for one, digits in readings}
        self._exact = {0.0, 1.0}

    def take_as_exact(self, figures: Iterable[Figure]) -> None:
        self._exact |= {one.value for one in figures}

    def twice(self, figure: Figure) -> bool:
        return self._counts[abs(figure.value)] > 1

    def writes(self, size: float, currency: str | None) -> bool:
        return (size, currency) in self._by_currency

    def spellings(self, figure: Figure) -> set[float]:
        """Its size with and without its unit, unless the bare digits are another stated number."""
        size = abs(figure.value)
        pairs = (pair for pair in self._digits if size in pair and pair[1] not in self._counts)
        return {size}.union(*pairs)

    def quoted(self, written: str, field: str, kind: Kind | None = None) -> Figure:
        """At the memo's precision, so that the judge cannot pass a number by rounding it."""
        figure = read_figure(written, field, kind)
        if (size := abs(figure.value)) not in self._figures:
            raise QpwmError(f"{field}: the memo does not state {written}.")
        found = self._by_currency.get((size, figure.currency), self._figures[size])
        is_rate = found.is_rate and not figure.currency
        return figure._replace(rounding=found.rounding, is_rate=is_rate)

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


def reweights(expression: str, grid: Sequence[Figure]) -> bool:
    """Whether it is an average of the scenario prices, with weights that sum to one."""
    expression, prices = _with_bridges_worked(expression, grid)
    value = evaluate(expression)
    weights = {p: (evaluate(expression, {p: p + _NUDGE}) - value) / _NUDGE for p in prices}
    return (
        min(weights.values()) >= 0
        and isclose(fsum(weights.values()), 1, rel_tol=1e-6)
        and isclose(fsum(price * weight for price, weight in weights.items()), value, rel_tol=1e-6)
    )


def _with_bridges_worked(expression: str, grid: Sequence[Figure]) -> tuple[str, set[float]]:
    """Each part that comes to a scenario's price, put as one number; and all the prices."""
    tokens, value = tokens_of(expression), evaluate(expression)
    prices = {one.value for one in grid}
    for start in range(len(tokens)):
        for end in range(start + 3, min(start + _LONGEST_BRIDGE, len(tokens)) + 1):
            with suppress(QpwmError):  # most runs of tokens are not expressions
                part = evaluate("".join(tokens[start:end]))
                if any(close(Figure(part), Figure(one.value, one.doubt)) for one in grid):
                    worked = [*tokens[:start], repr(part), *tokens[end:]]
                    if isclose(evaluate("".join(worked)), value):  # the part was a unit
                        tokens = worked
                        prices.add(part)
                        break
    return "".join(tokens), prices
