"""What a guided judge may answer at each step: the memo's numbers, and calculations on them."""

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
    """A JSON object with all of these fields, in this order."""
    required: dict[str, Any] = {name: (kind, ...) for name, kind in fields.items()}
    return create_model("Answer", __config__={"extra": "forbid"}, **required)


def one_of(choices: Iterable[Any], *more: Any) -> Any:
    return Literal[tuple(dict.fromkeys([*choices, *more]))]


def listed(item: Any, most: int) -> Any:
    return Annotated[list[item], Field(max_length=most)]


def calculation(numbers: Iterable[str] | None = None) -> Any:
    """Of these numbers, or of any. Grammars take neither classes like \\d nor needless escapes."""
    escaped = (re.sub(r"([$.+])", r"[\1]", one) for one in dict.fromkeys(numbers or ()))
    number = f"({'|'.join(escaped) or _ANY_NUMBER})"

    def chain(term: str) -> str:
        return f"{term}( [*/+-] {term}){{0,{_MOST_TERMS - 1}}}"

    return Annotated[str, Field(pattern=f"^{chain(f'({number}|[(]{chain(number)}[)])')}$")]


def plain(written: str) -> str:
    """A calculation on numbers as a memo writes them, for `evaluate`: $54 * 30% is 54 * 0.3."""
    return re.sub(r"(?:per cent|[^ ()])+", lambda found: _plain(found[0]), written)


def _plain(word: str) -> str:
    with suppress(QpwmError):  # an operator, or what `evaluate` will reject
        return f"{read_figure(word, '').value:.12g}"
    return word


class Numbers:
    """A memo's numbers as it writes them, by what they could be."""

    def __init__(self, memo: str) -> None:
        self.figures: dict[str, Figure] = {}
        for quote in quotes_in(memo):
            with suppress(QpwmError):  # then no tool would take it
                self.figures[quote] = read_figure(quote, "")
        read = self.figures.items()
        self.prices = [q for q, one in read if not one.is_rate and not q.endswith("x")]
        rates = [q for q, one in read if one.is_rate or (one.value < 1 and not one.currency)]
        self.probabilities = [q for q in rates if self.figures[q].value <= 1]
        self.returns = [*rates, *(f"-{q}" for q in rates)]

    def operands(self, *results: str | None) -> list[str]:
        """Not the number that is to be derived, nor one that was derived from it."""
        barred = {one.removeprefix("-") for one in results if one}
        others = (q for q in self.figures if q not in barred)
        return [*others, *map(str, CONSTANTS)]
