"""Numbers that an environment keeps outside its state, such as a count of steps."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import Env, Space

_DEPTH, _LARGEST = 3, 100  # how far into its attributes we look, and into how large a part


class Counters:
    """They are put back with each state as a reset left them, so no count runs on between uses."""

    def __init__(self, layers: Iterable[Any], moments: Iterator[None]) -> None:
        """`moments` plays the environment, pausing now and then, and lastly after a reset."""
        self._roots = list(map(vars, layers))
        seen = [dict(_numbers(self._roots, (), _DEPTH)) for _ in moments]
        self._held = [
            (path[:-1], path[-1], value)
            for path, value in seen[-1].items()
            if (len(path) == 2 and isinstance(value, int | float))
            or any(not np.array_equal(one[path], value) for one in seen if path in one)
        ]

    def put_back(self) -> None:
        for above, name, value in self._held:
            with suppress(LookupError, TypeError):  # the state has replaced that part
                reduce(_part, above, self._roots)[name] = copy(value)


def _part(holder: Any, name: Any) -> Any:
    """An object stands for its attributes."""
    part = holder[name]
    return part if isinstance(part, dict | list) else getattr(part, "__dict__", part)


def _numbers(holder: Any, path: tuple[Any, ...], depth: int) -> Iterator[tuple[Any, Any]]:
    for name, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, int | float | np.number | np.ndarray):
            if np.size(value) <= _LARGEST:
                yield (*path, name), copy(value)
        elif depth and not isinstance(value, Env | Space | type):
            inner = _part(holder, name)
            if isinstance(inner, dict | list) and (len(inner) <= _LARGEST or not path):
                yield from _numbers(inner, (*path, name), depth - 1)
