"""Read an environment's state, of any form: as a key that compares by value, or as numbers."""

from collections.abc import Hashable, Iterator, Mapping, Set
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from numbers import Number, Real
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from qpwm.errors import QpwmError

# A generator is no part of a state: we seed each call, and every copy draws from ours.
GENERATORS = np.random.Generator, np.random.RandomState
_ATOMS = type(None), int, float, str, bytes, np.generic, Enum, Number, range
_CODE = type, FunctionType, BuiltinFunctionType, MethodType, ModuleType  # the same if identical
_KEYS = *_ATOMS, *_CODE  # types whose values serve as keys as they are
_COMMON = {int, float, bool, str, type(None)}  # of those, the ones that are looked for first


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
    """Build the key of one part of a state, recursively.

    `within` are the containers around it. `met` numbers objects, so that a graph is walked once.
    """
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
        inner(list(content) if isinstance(content, Iterator) else content) for content in contents
    )


def numbers_in(state: Any) -> list[float]:
    """List the numbers in a state, which are enough to tell near states from far ones.

    It reads arrays, tuples, lists, mappings and dataclasses, and passes over anything else.
    """
    if isinstance(state, Real | np.bool_):
        return [float(state)]
    if (array := _array(state)) is not None:
        return array.astype(float).ravel().tolist() if array.dtype.kind in "biuf" else []
    parts = _parts(state) if _is_container(state) else {}
    return [number for name in sorted(parts, key=str) for number in numbers_in(parts[name])]


def is_numeric(state: Any) -> bool:
    """Say whether `numbers_in` gives all that a state holds."""
    if state is None or isinstance(state, (Real, np.bool_, *GENERATORS)):
        return True
    if (array := _array(state)) is not None:
        return array.dtype.kind in "biuf"
    return _is_container(state) and all(map(is_numeric, _parts(state).values()))


def _array(state: Any) -> np.ndarray | None:
    """Give an array or a tensor as an array, and anything else as None.

    A subclass of ndarray, such as a masked one, gives None, since it may hold more.
    """
    if type(state) is np.ndarray:
        return state
    return state.detach().cpu().numpy() if hasattr(state, "new_tensor") else None


def _is_container(state: Any) -> bool:
    """Say whether a value is a tuple, a list, a mapping or a dataclass."""
    return isinstance(state, tuple | list | Mapping) or is_dataclass(state)


def _parts(state: Any) -> Mapping[Any, Any]:
    """Give what a container holds, by index, key or attribute name."""
    if isinstance(state, _KEYS):  # such as a dataclass's class, or an enum that is a tuple
        return {}
    if isinstance(state, tuple | list):
        return dict(enumerate(state))
    if isinstance(state, Mapping):
        return state
    slots = [name for cls in type(state).__mro__ for name in vars(cls).get("__slots__", ())]
    named = {name: getattr(state, name) for name in slots if not name.startswith("__")}
    return named | getattr(state, "__dict__", {})
