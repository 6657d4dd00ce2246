"""Decide whether a judge's calculation counts.

It must rest on the memo's numbers, and it must have been able to fail.
"""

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


class StatedNumbers:
    """The numbers that a memo states, against which the judge's quotes and sums are checked.

    They are known by size alone, since prose says "a fall of 20%" for -20%.
    """

    def __init__(self, memo: str) -> None:
        readings = list(readings_in(memo))
        # Each at its most precise. The digits of 92.0% stand for 92 only if nothing else does.
        written = sorted((figure for figure, _ in readings), key=lambda figure: -figure.rounding)
        bare = sorted((digits for _, digits in readings), key=lambda figure: -figure.rounding)
        self._figures = {figure.value: figure for figure in (*bare, *written)}
        self._by_currency = {(figure.value, figure.currency): figure for figure in written}
        self._counts = Counter(figure.value for figure in written)
        self._digits = {(figure.value, digits.value) for figure, digits in readings}
        self._exact = {0.0, 1.0}

    def take_as_exact(self, figures: Iterable[Figure]) -> None:
        """Give these numbers no rounding in later calculations."""
        self._exact |= {figure.value for figure in figures}

    def appears_twice(self, figure: Figure) -> bool:
        """Say whether the memo writes a number of this size more than once."""
        return self._counts[abs(figure.value)] > 1

    def has_amount(self, size: float, currency: str | None) -> bool:
        """Say whether the memo writes a number of this size in this currency."""
        return (size, currency) in self._by_currency

    def spellings(self, figure: Figure) -> set[float]:
        """Return the numbers by which a figure may stand in an expression, as 0.12 and 12 for 12%.

        The bare digits do not count if they are another stated number.
        """
        size = abs(figure.value)
        pairs = (pair for pair in self._digits if size in pair and pair[1] not in self._counts)
        return {size}.union(*pairs)

    def quoted(self, written: str, field: str, kind: Kind | None = None) -> Figure:
        """Read a number that the judge quotes, and refuse it if the memo does not state it.

        It takes the memo's precision, so that the judge cannot pass a number by rounding it.
        """
        figure = read_figure(written, field, kind)
        if (size := abs(figure.value)) not in self._figures:
            raise QpwmError(f"{field}: the memo does not state {written}.")
        found = self._by_currency.get((size, figure.currency), self._figures[size])
        is_rate = found.is_rate and not figure.currency
        return figure._replace(rounding=found.rounding, is_rate=is_rate)

    def computed(self, expression: str) -> Figure:
        """Evaluate an expression with its rounding. Its numbers must be the memo's or constants."""
        numbers = numbers_in(expression)
        if foreign := [n for n in numbers if n not in self._figures and n not in CONSTANTS]:
            raise QpwmError(
                f"The memo does not state {foreign[0]:g}. Write the whole calculation with its "
                f"numbers and the constants {CONSTANTS}."
            )
        self.check_uses_memo(expression)
        inputs = [self._figures[n] for n in numbers if n in self._figures.keys() - self._exact]
        sizes = [figure.value for figure in inputs]
        return derive(
            lambda *new: evaluate(expression, dict(zip(sizes, new, strict=True))), *inputs
        )

    def check_uses_memo(self, expression: str) -> None:
        """Refuse an expression that has none of the memo's numbers."""
        if not self._figures.keys() & numbers_in(expression):
            raise QpwmError("The evaluation uses none of the memo's numbers.")


def reweights(expression: str, scenario_prices: Sequence[Figure]) -> bool:
    """Say whether an expression is an average of the scenarios' prices, with any weights.

    The weights must sum to one, and none may be negative.
    """
    expression, prices = _collapse_bridges(expression, scenario_prices)
    value = evaluate(expression)
    weights = {p: (evaluate(expression, {p: p + _NUDGE}) - value) / _NUDGE for p in prices}
    return (
        min(weights.values()) >= 0
        and isclose(fsum(weights.values()), 1, rel_tol=1e-6)
        and isclose(fsum(price * weight for price, weight in weights.items()), value, rel_tol=1e-6)
    )


def _collapse_bridges(expression: str, scenario_prices: Sequence[Figure]) -> tuple[str, set[float]]:
    """Replace each part of an expression that comes to a scenario's price by that number.

    Returns the new expression, and all the values that stand for prices.
    """
    tokens, value = tokens_of(expression), evaluate(expression)
    prices = {price.value for price in scenario_prices}
    for start in range(len(tokens)):
        for end in range(start + 3, min(start + _LONGEST_BRIDGE, len(tokens)) + 1):
            with suppress(QpwmError):  # most runs of tokens are not expressions
                part = evaluate("".join(tokens[start:end]))
                if any(
                    close(Figure(part), Figure(price.value, price.doubt))
                    for price in scenario_prices
                ):
                    worked = [*tokens[:start], repr(part), *tokens[end:]]
                    if isclose(evaluate("".join(worked)), value):  # the part was a unit
                        tokens = worked
                        prices.add(part)
                        break
    return "".join(tokens), prices
