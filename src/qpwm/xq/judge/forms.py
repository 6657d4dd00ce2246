"""Build the types that limit a guided judge's answers to the memo's numbers and sums on them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, create_model

from qpwm.errors import QpwmError
from qpwm.xq.judge.evidence import CONSTANTS
from qpwm.xq.memo.figures import Figure, quotes_in, read_figure

Sentence = Annotated[str, Field(min_length=1, max_length=160)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=30, strip_whitespace=True)]

_ANY_NUMBER = r"[$]?[0-9]{1,4}(,[0-9]{3})?([.][0-9]{1,3})?[%x]?"
_MOST_TERMS = 6  # of a calculation, and of a bracket in it


def form(**fields: Any) -> type[BaseModel]:
    """Make the model of a JSON object that has all of these fields, in this order."""
    required: dict[str, Any] = {name: (kind, ...) for name, kind in fields.items()}
    return create_model("Answer", __config__={"extra": "forbid"}, **required)


def one_of(choices: Iterable[Any], *more: Any) -> Any:
    """Make the type of a field that must be one of the choices, or one of `more`."""
    return Literal[tuple(dict.fromkeys([*choices, *more]))]


def listed(item: Any, most: int) -> Any:
    """Make the type of a list of at most `most` items."""
    return Annotated[list[item], Field(max_length=most)]


def calculation(numbers: Iterable[str] | None = None) -> Any:
    """Make the type of a text that is a calculation on these numbers, or on any if None.

    Its pattern has no character classes by name and no needless escapes, which servers' grammars do
    not take.
    """
    escaped = (re.sub(r"([$.+])", r"[\1]", quote) for quote in dict.fromkeys(numbers or ()))
    number = f"({'|'.join(escaped) or _ANY_NUMBER})"

    def chain(term: str) -> str:
        """Write the pattern of one or more terms with operators between them."""
        return f"{term}( [*/+-] {term}){{0,{_MOST_TERMS - 1}}}"

    return Annotated[str, Field(pattern=f"^{chain(f'({number}|[(]{chain(number)}[)])')}$")]


def plain(written: str) -> str:
    """Rewrite a calculation in plain numbers, for `evaluate`: $54 * 30% becomes 54 * 0.3."""
    return re.sub(r"(?:per cent|[^ ()])+", lambda found: _plain_number(found[0]), written)


def _plain_number(word: str) -> str:
    """Rewrite one word of a calculation as a plain number, if it is a number."""
    with suppress(QpwmError):  # an operator, or what `evaluate` will reject
        return f"{read_figure(word, '').value:.12g}"
    return word


class Numbers:
    """A memo's numbers as it writes them, sorted into likely prices, chances and returns."""

    def __init__(self, memo: str) -> None:
        self.figures: dict[str, Figure] = {}
        for quote in quotes_in(memo):
            with suppress(QpwmError):  # then no tool would take it
                self.figures[quote] = read_figure(quote, "")
        figures = self.figures.items()
        self.prices = [
            quote for quote, figure in figures if not figure.is_rate and not quote.endswith("x")
        ]
        rates = [
            quote
            for quote, figure in figures
            if figure.is_rate or (figure.value < 1 and not figure.currency)
        ]
        self.probabilities = [quote for quote in rates if self.figures[quote].value <= 1]
        self.returns = [*rates, *(f"-{quote}" for quote in rates)]

    def operands(self, *results: str | None) -> list[str]:
        """List the numbers that a calculation may use: the memo's and the constants.

        The `results` are left out: the number to be derived, and any that was derived from it.
        """
        barred = {result.removeprefix("-") for result in results if result}
        others = (quote for quote in self.figures if quote not in barred)
        return [*others, *map(str, CONSTANTS)]
