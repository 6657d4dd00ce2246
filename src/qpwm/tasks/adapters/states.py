"""Whatever `get_state` returns: as a key for tables, and as numbers for particles."""

from collections.abc import Hashable, Iterator, Mapping
from copy import copy
from enum import Enum
from numbers import Integral, Real
from typing import Any

import numpy as np

from qpwm.errors import QpwmError


def key_of(state: Any) -> Hashable:
    if isinstance(state, np.ndarray):
        return state.shape, *state.ravel().tolist()
    if isinstance(state, set):
        return frozenset(state)
    if (parts := _parts(state)) is None:
        return state if isinstance(state, Hashable) else repr(state)
    return tuple((name, key_of(part)) for name, part in parts.items())


def numbers_of(state: Any) -> list[float]:
    if isinstance(state, float | int | np.number | np.bool_ | Real):
        return [float(state)]
    if isinstance(state, np.ndarray):
        return state.astype(float).ravel().tolist()
    if (parts := _parts(state)) is None:
        raise QpwmError(
            f"The environment is not finite, so get_state() must hold numbers alone, not "
            f"{state!r}. Tuples, lists, dicts, dataclasses and arrays of them work."
        )
    return [number for part in parts.values() for number in numbers_of(part)]


def rebuilt(like: Any, numbers: Iterator[float]) -> Any:
    """The inverse of `numbers_of`, for a state of the same form as `like`."""
    if isinstance(like, np.ndarray):
        values = np.fromiter(numbers, float, like.size).reshape(like.shape)
        return own if ((own := values.astype(like.dtype)) == values).all() else values
    if (parts := _parts(like)) is None:
        number = next(numbers)  # what began as 0 may have become 0.5
        whole = isinstance(like, int | np.bool_ | Integral) and number.is_integer()
        return type(like)(int(number)) if whole else number
    built = {name: rebuilt(part, numbers) for name, part in parts.items()}
    if isinstance(like, tuple | list):
        return getattr(like, "_make", type(like))(built.values())
    if isinstance(like, Mapping):
        return built
    vars(own := copy(like)).update(built)
    return own


def _parts(state: Any) -> Mapping[Any, Any] | None:
    if isinstance(state, float | int | Enum):
        return None
    if isinstance(state, tuple | list):
        return dict(enumerate(state))
    return state if isinstance(state, Mapping) else getattr(state, "__dict__", None)
