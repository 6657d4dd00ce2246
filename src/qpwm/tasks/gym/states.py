"""An environment's state: as a key that compares by value, as a copy, and as numbers."""

from collections.abc import Hashable, Iterator, Mapping, Set
from copy import copy
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from numbers import Integral, Number, Real
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from qpwm.errors import QpwmError

# A generator is no part of a state: we seed each call, and every copy draws from ours.
GENERATORS = np.random.Generator, np.random.RandomState
_ATOMS = type(None), int, float, str, bytes, np.generic, Enum, Number, range
_CODE = type, FunctionType, BuiltinFunctionType, MethodType, ModuleType  # the same if identical
_KEYS, _COMMON = (*_ATOMS, *_CODE), {int, float, bool, str, type(None)}  # their own keys


def key_of(state: Any, generators: list[Any] | None = None) -> Hashable:
    """Give a key that is equal for two states only if all that a copy would carry is.

    Any generators that it meets are added to the list `generators`.
    """
    try:
        return _key(state, generators, (), {})
    except RecursionError:
        raise QpwmError(
            "The state's objects are linked too deeply to copy. Let get_state() return the numbers "
            "that they stand for."
        ) from None


def _key(
    state: Any, generators: list[Any] | None, within: tuple[int, ...], met: dict[int, Any]
) -> Hashable:
    """`within` are the containers around it. `met` numbers objects, so a graph is walked once."""
    if type(state) in _COMMON or isinstance(state, _KEYS):
        return state
    if type(state) is tuple and _COMMON.issuperset(map(type, state)):
        return state
    if isinstance(state, GENERATORS):
        if generators is not None:
            generators.append(state)
        return "a generator"
    if id(state) in within:
        return "a cycle", within.index(id(state))
    if (array := _array(state)) is not None and array.dtype != object:
        return array.shape, *array.ravel().tolist()
    inner = partial(_key, generators=generators, within=(*within, id(state)), met=met)
    if isinstance(state, tuple | list) and not getattr(state, "__dict__", None):
        return tuple(map(inner, state))
    if type(state) is dict:  # in whatever order
        return frozenset((inner(name), inner(part)) for name, part in state.items())
    if isinstance(state, Set):
        return frozenset(map(inner, state))
    if id(state) in met:
        return "met before", met[id(state)][0]
    met[id(state)] = len(met), state  # kept alive, so that its id is not used again
    try:
        _, *contents = state.__reduce_ex__(4)
    except TypeError:
        package = type(state).__module__.partition(".")[0].lstrip("_")
        raise QpwmError(
            f"The state holds a {type(state).__name__} (from {package}), which can be neither "
            "copied nor compared by value. Let get_state() return the numbers that it stands for."
        ) from None
    return type(state), *(
        inner(list(one) if isinstance(one, Iterator) else one) for one in contents
    )


def numbers_of(state: Any, like: Any = None, ended: bool = False) -> list[float]:
    """In the order of the parts of `like`, a state of the same form.

    A part that is None there must stay so until the episode has `ended`.
    """
    if isinstance(state, float | int | np.number | np.bool_ | Real):
        return [float(state)]
    if isinstance(state, GENERATORS) or (type(state) is dict and not state):
        return []
    if (array := _array(state)) is not None:
        return array.astype(float).ravel().tolist()
    if (parts := _parts(state)) is None:
        raise QpwmError(
            f"The environment is not finite, so with ordinary tests its state must hold numbers "
            f"alone, not {state!r}. Tuples, lists, dicts, dataclasses and arrays of them work."
        )
    order = _parts(like) or parts
    if order.keys() != parts.keys():
        raise QpwmError(
            f"The environment is not finite, so with ordinary tests its states must all have one "
            f"form, but it gave both {like!r:.200} and {state!r:.200}."
        )
    unset = [name for name in order if order[name] is None]
    if not ended and (filled := [name for name in unset if parts[name] is not None]):
        raise QpwmError(
            "The environment is not finite, so with ordinary tests its states must all have one "
            f"form, but its part {filled[0]!r} is None only at first."
        )
    numbered = (numbers_of(parts[n], order[n], ended) for n in order if n not in unset)
    return [number for part in numbered for number in part]


def some_numbers(state: Any) -> list[float]:
    """Those that a state of any form holds: enough to tell near states from far ones."""
    if isinstance(state, Real | np.bool_):
        return [float(state)]
    if (array := _array(state)) is not None:
        return array.astype(float).ravel().tolist() if array.dtype.kind in "biuf" else []
    parts = (
        _parts(state) if isinstance(state, tuple | list | Mapping) or is_dataclass(state) else {}
    )
    return [
        x
        for _, part in sorted((parts or {}).items(), key=lambda one: str(one[0]))
        for x in some_numbers(part)
    ]


def is_numeric(state: Any) -> bool:
    """Say whether `some_numbers` gives all that a state holds."""
    if state is None or isinstance(state, (Real, np.bool_, *GENERATORS)):
        return True
    if (array := _array(state)) is not None:
        return array.dtype.kind in "biuf"
    plain = isinstance(state, tuple | list | Mapping) or is_dataclass(state)
    return plain and all(map(is_numeric, (_parts(state) or {}).values()))


def rebuilt(like: Any, numbers: Iterator[float]) -> Any:
    """The inverse of `numbers_of`, for a state of the same form as `like`."""
    if like is None or isinstance(like, GENERATORS):
        return like
    if (array := _array(like)) is not None:
        values = np.fromiter(numbers, float, array.size).reshape(array.shape)
        values = own if ((own := values.astype(array.dtype)) == values).all() else values
        return like.new_tensor(values) if hasattr(like, "new_tensor") else values
    if (parts := _parts(like)) is None:
        number = next(numbers)  # what began as 0 may have become 0.5
        whole = isinstance(like, int | np.bool_ | Integral) and number.is_integer()
        return type(like)(int(number)) if whole else number
    built = {name: rebuilt(part, numbers) for name, part in parts.items()}
    if isinstance(like, tuple | list):
        return getattr(like, "_make", type(like))(built.values())
    if isinstance(like, Mapping):
        return built
    own = copy(like)
    for name, part in built.items():
        object.__setattr__(own, name, part)
    return own


def _array(state: Any) -> np.ndarray | None:
    """Of an array or a tensor. A subclass of ndarray, such as a masked one, may hold more."""
    if type(state) is np.ndarray:
        return state
    return state.detach().cpu().numpy() if hasattr(state, "new_tensor") else None


def _parts(state: Any) -> Mapping[Any, Any] | None:
    if isinstance(state, (*_ATOMS, *_CODE)):
        return None
    if isinstance(state, tuple | list):
        return dict(enumerate(state))
    if isinstance(state, Mapping):
        return state
    slots = [name for cls in type(state).__mro__ for name in vars(cls).get("__slots__", ())]
    named = {name: getattr(state, name) for name in slots if name[:2] != "__"}
    return named | getattr(state, "__dict__", {}) or None
