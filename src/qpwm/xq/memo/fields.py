"""Read a memo's file, and take its fields with errors that name them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qpwm.errors import QpwmError, nearest
from qpwm.parsing import known_spelling, parse_yaml, read_bytes
from qpwm.xq.memo.figures import Figure, Kind, read_figure


def _dict_without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Make a dict of (key, value) pairs, and refuse a key that comes twice."""
    values = {}
    for key, value in pairs:
        if str(key) in values:
            raise QpwmError(f"'{key}' is set twice in one place. Keep one.")
        values[str(key)] = value
    return values


def load_text(path: Path) -> Any:
    """Read a memo's YAML or JSON file. Decimals stay text, since 12.50 says more than 12.5."""
    contents = read_bytes(path)
    if path.suffix.lower() != ".json":
        return parse_yaml(contents, str(path))
    try:
        return json.loads(contents, parse_float=str, object_pairs_hook=_dict_without_repeats)
    except UnicodeDecodeError:
        raise QpwmError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise QpwmError(f"{path}: it cannot be read as JSON: {error}") from None


def _is_blank(value: Any) -> bool:
    """Say whether a field was left empty or null, and so counts as not given."""
    return value is None or (isinstance(value, str) and value in ("", "null", "~"))


class Fields:
    """One mapping of a memo, such as a scenario, from which figures are read by key.

    It knows `where` it stands in the memo, so that an error can name the field.
    """

    def __init__(self, raw: Any, where: str, keys: Sequence[str], currencies: dict[str, str]):
        if not isinstance(raw, Mapping):
            raise QpwmError(f"{where or 'a memo'} must hold keys among {', '.join(keys)}.")
        self.prefix = f"{where}." if where else ""
        self.currencies = currencies  # the first field in each, shared by the whole memo
        given = _dict_without_repeats(
            (known_spelling(key, keys), value) for key, value in raw.items()
        )
        for key in given:
            if key not in keys:
                split = "Inside { }, put quotes around a number with a comma."
                advice = split if key[:1].isdigit() else nearest(key, keys)
                raise QpwmError(f"'{self.prefix}{key}' is not a field. {advice}")
        self.values = {k: v for k, v in given.items() if not _is_blank(v)}

    def required(self, key: str) -> Any:
        """Return a field's value as it was written, and refuse the memo if it lacks one."""
        if key not in self.values:
            raise QpwmError(f"{self.prefix}{key} is missing.")
        return self.values[key]

    def section(self, key: str, keys: Sequence[str]) -> "Fields":
        """Return the mapping under a key, which may hold these `keys`. It is empty if absent."""
        return Fields(self.values.get(key, {}), self.prefix + key, keys, self.currencies)

    def figure(self, key: str, kind: Kind) -> Figure:
        """Read a required field as a number of this kind, in the memo's single currency."""
        field = self.prefix + key
        figure = read_figure(self.required(key), field, kind)
        if figure.currency:
            self.currencies.setdefault(figure.currency, field)
        if len(self.currencies) > 1:
            both = " and ".join(f"{where} is in {code}" for code, where in self.currencies.items())
            raise QpwmError(f"{both}. Use one currency.")
        return figure

    def optional(self, key: str, kind: Kind) -> Figure | None:
        """Read a field as a number of this kind, or return None if it is not given."""
        return self.figure(key, kind) if key in self.values else None

    def positive(self, key: str) -> Figure:
        """Read a required amount that must be above 0."""
        if (figure := self.figure(key, "amount")).value <= 0:
            raise QpwmError(f"{self.prefix}{key} must be above 0, not {figure}.")
        return figure

    def price(self, key: str) -> Figure:
        """Read a required amount that may be 0, but not negative."""
        if (figure := self.figure(key, "amount")).value < 0:
            raise QpwmError(f"{self.prefix}{key} is a price, and cannot be {figure}.")
        return figure

    def band(self, key: str, kind: Kind) -> tuple[float, float] | None:
        """Read a field as a range (low, high), or return None if it is not given."""
        if (ends := self.values.get(key)) is None:
            return None
        field = self.prefix + key
        if isinstance(ends, np.ndarray) and ends.ndim == 1:
            ends = list(ends)
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise QpwmError(f"{field} must be a list of two, like [20%, 40%].")
        low, high = (read_figure(end, field, kind) for end in ends)
        if low.value > high.value:
            raise QpwmError(f"{field} runs from {low} down to {high}. Put the lower end first.")
        return low.value, high.value
