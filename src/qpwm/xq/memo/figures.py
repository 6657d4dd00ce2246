"""Read numbers as people write them, each with the rounding that its last digit allows."""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Literal, NamedTuple

from qpwm.errors import QpwmError

Kind = Literal["amount", "multiple", "return", "probability"]

# "0.3" means 30%, not anything from 25% to 35%; and a price of "$10" is not 5% in doubt.
MAX_ROUNDING = 0.005
# Rounding never excuses more than this share of an amount, or this many points of a rate.
MAX_GAP = 0.03

_EXAMPLES = {
    "amount": "$1,200.50 or 1.2bn",
    "multiple": "15x or 15",
    "return": "12%, 0.12 or (12%)",
    "probability": "25% or 0.25",
}
_RATES = {"%": -2, "percent": -2, "per cent": -2, "pct": -2, "bp": -4, "bps": -4}
_SCALES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "b": 9, "bn": 9, "tn": 12}
_SCALES |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_CURRENCIES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}

_CURRENCY = r"US\$|[$€£¥₹]|USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY|HKD"
_UNIT = "|".join(sorted([*_RATES, *_SCALES, "x"], key=len, reverse=True))
_PLAIN = r"(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,2})?"
_NUMBER = re.compile(
    rf"(?P<before>{_CURRENCY})? ?(?P<digits>[1-9]\d{{0,2}}(?:[, '_]\d{{3}})+(?:\.\d+)?|{_PLAIN})"
    rf" ?(?P<unit>{_UNIT})? ?(?P<after>{_CURRENCY})?",
    re.IGNORECASE,
)
_IN_PROSE = re.compile(
    rf"(?:(?P<before>{_CURRENCY}) ?)?"
    rf"(?<!\d)(?P<digits>[1-9]\d{{0,2}}(?:,\d{{3}})+(?!\d)(?:\.\d+)?|{_PLAIN})"
    rf"(?=(?: ?(?:-|to) ?\+?[\d.]+)?\)? ?(?P<unit>%|(?:{_UNIT})\b)|)",  # 20-30% has two rates
    re.IGNORECASE,
)
_TYPESET = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "x"}
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)


class Figure(NamedTuple):
    """A number from a memo, with how far its rounding may have moved it, and its unit."""

    value: float
    rounding: float = 0.0  # how far the value may lie from the one that was meant
    is_rate: bool = False
    currency: str | None = None

    @property
    def doubt(self) -> float:
        """The rounding that it carries into a calculation. An amount's is capped at 0.5% of it."""
        return self.rounding if self.is_rate else min(self.rounding, MAX_ROUNDING * abs(self.value))

    def __str__(self) -> str:
        return f"{100 * self.value:.4g}%" if self.is_rate else f"{self.value:,.7g}"


def derive(formula: Callable[..., float], *inputs: Figure) -> Figure:
    """Apply a formula to figures, and carry their rounding through it, to first order."""
    values = [figure.value for figure in inputs]
    value = formula(*values)
    moved = (
        formula(*values[:i], figure.value + figure.doubt, *values[i + 1 :])
        for i, figure in enumerate(inputs)
    )
    return Figure(value, sum(abs(other - value) for other in moved))


def close(a: Figure, b: Figure) -> bool:
    """Say whether two figures agree within their roundings, which excuse at most MAX_GAP."""
    float_error = 1e-9 * max(1.0, abs(a.value))
    scale = 1.0 if a.is_rate or b.is_rate else max(abs(a.value), abs(b.value))
    return abs(a.value - b.value) <= min(a.rounding + b.rounding, MAX_GAP * scale) + float_error


def read_figure(written: object, field: str, kind: Kind | None = None) -> Figure:
    """Read one number, such as $1,200.50 or (12%). An error names the `field`.

    Its unit must suit its `kind`. Without a kind, it is a rate only if it says so.
    """
    text, negative = _split_sign(_normalised(str(written)).strip())
    found = _NUMBER.fullmatch(text) if len(text) < 50 else None
    shown = f"{field} is {reprlib.repr(written)}"
    if not found or (found["before"] and found["after"]):
        raise QpwmError(
            f"{shown}, which cannot be read as one number. "
            f"Write it like {_EXAMPLES[kind or 'amount']}, with a point for decimals."
        )
    currency, unit = (
        _currency_code(found["before"] or found["after"]),
        (found["unit"] or "").lower(),
    )
    if kind and not _unit_suits(kind, unit, currency):
        raise QpwmError(f"{shown}, which has the wrong unit. Write it like {_EXAMPLES[kind]}.")
    if currency == "EUR" and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", found["digits"]):
        raise QpwmError(f"{shown}, where the point may mark thousands. Add or drop a decimal.")
    figure = _figure_of_digits(
        found["digits"], unit, unit in _RATES or kind in ("return", "probability")
    )
    if not unit and figure.is_rate and (figure.value > 1 or (kind, figure.value) == ("return", 1)):
        raise QpwmError(f"{shown}, which may or may not be in percent. Write it with a % sign.")
    if kind == "probability" and (negative or figure.value > 1):
        raise QpwmError(f"{shown}, but a probability lies between 0 and 100%.")
    return figure._replace(value=-figure.value if negative else figure.value, currency=currency)


def figures_in(prose: str) -> Iterator[Figure]:
    """Yield the size of each number in a text, with its unit and without: 0.12 and 12 for 12%."""
    for written, bare in readings_in(prose):
        yield from {written, bare}


def readings_in(prose: str) -> Iterator[tuple[Figure, Figure]]:
    """Yield a pair for each number in a text: its size as written, and as its digits alone."""
    for found in _IN_PROSE.finditer(_normalised(prose)):
        digits, unit = found["digits"], (found["unit"] or "").lower()
        currency = _currency_code(found["before"])
        is_share = not currency and _figure_of_digits(digits, "", is_rate=False).value < 1
        bare = _figure_of_digits(digits, "", is_share)._replace(currency=currency)
        scaled = _figure_of_digits(digits, unit, unit in _RATES)._replace(currency=currency)
        yield scaled if unit in _RATES or unit in _SCALES else bare, bare


def quotes_in(prose: str) -> list[str]:
    """List every number in a text, once and without its sign or scale: $84.50, 12%, 15x."""
    quotes = []
    for found in _IN_PROSE.finditer(_normalised(prose)):
        unit = (found["unit"] or "").lower()
        kept = unit if unit in (*_RATES, "x") else ""
        quotes.append(f"{found['before'] or ''}{found['digits']}{kept}")
    return list(dict.fromkeys(quotes))


def _currency_code(symbol: str | None) -> str | None:
    """Turn a currency's symbol into its code, as $ into USD."""
    return _CURRENCIES.get(symbol.upper(), symbol.upper()) if symbol else None


def _normalised(text: str) -> str:
    """Replace typeset characters, such as a true minus sign, by those of a keyboard.

    Footnote marks become daggers first, or NFKC would make them digits or units.
    """
    marked = "".join(
        "\N{DAGGER}" if _is_footnote_mark(character) else character for character in text
    )
    return unicodedata.normalize("NFKC", marked).translate(_TYPESET)


def _is_footnote_mark(character: str) -> bool:
    """Say whether a character is raised, or is a numeral that is no digit, such as ½."""
    raised = unicodedata.decomposition(character).startswith("<super>")
    return raised or unicodedata.category(character) == "No"


def _split_sign(text: str) -> tuple[str, bool]:
    """Return a number's text without its sign, and whether it was negative.

    The sign may be written as in -$5, $-5, 5- and +5, or as an accountant's ($5), $(5) and (5)%.
    """
    for sign in (r"([^\d(]*)\(([^()]*)\)(\D*)", r"([^\d.]*)-(.*)", r"(.*)-"):
        if found := re.fullmatch(sign, text):
            return "".join(part.strip() for part in found.groups()), True
    return text.removeprefix("+").strip(), False


def _unit_suits(kind: Kind, unit: str, currency: str | None) -> bool:
    """Say whether a number of this kind may be written with this unit and currency."""
    units = {"amount": [*_SCALES], "multiple": ["x"]}.get(kind, [*_RATES])
    return unit in ("", *units) and (kind == "amount" or not currency)


def _figure_of_digits(digits: str, unit: str, is_rate: bool) -> Figure:
    """Make a figure of digits and a unit. Its rounding is half of the last digit."""
    number = Decimal(re.sub("[, '_]", "", digits)).scaleb((_RATES | _SCALES).get(unit, 0))
    rounding = float(Decimal("0.5").scaleb(int(number.as_tuple().exponent)))
    return Figure(float(number), min(rounding, MAX_ROUNDING) if is_rate else rounding, is_rate)
