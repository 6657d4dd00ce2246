"""Numbers that an environment keeps outside its state, such as a count of steps."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import Env, Space

_DEPTH, _LARGEST = 3, 100  # how far into its attributes we look, and into how large a part


class Counters:
    """Finds the numbers that an environment's `get_state` omits, and puts them back on request.

    They are put back with each state as a reset left them, so no count runs on between uses.
    """

    def __init__(self, layers: Iterable[Any], moments: Iterator[None]) -> None:
        """Watch the layers play, to find which of their numbers change.

        `moments` plays the environment, pausing now and then, and lastly after a reset.
        """
        self._roots = list(map(vars, layers))
        seen = [{path: at for path, *at in _numbers(self._roots, (), _DEPTH)} for _ in moments]
        changes = [
            (path, holder is before[path][0])
            for before, after in pairwise(seen)
            for path, (holder, value) in after.items()
            if path in before and not np.array_equal(before[path][1], value)
        ]
        # Only what play itself writes into. Any other holder may be one of its author's constants.
        written = {path for path, in_place in changes if in_place}
        self._held = [
            (path[:-1], path[-1], value)
            for path, (_, value) in seen[-1].items()
            if path in written or (len(path) == 2 and isinstance(value, int | float))
        ]
        # A list or dict that play replaces is replaced by us too.
        for layer, name in {path[:2] for path, _ in changes} - {path[:2] for path in written}:
            if type(part := self._roots[layer].get(name)) in (dict, list):
                self._held.append(((layer,), name, copy(part)))

    def put_back(self) -> None:
        """Set each counter to the value that it had after a reset."""
        for above, name, value in self._held:
            with suppress(LookupError, TypeError):  # the state has replaced that part
                reduce(_part, above, self._roots)[name] = copy(value)


def _part(holder: Any, name: Any) -> Any:
    """Give a container's item. If that is an object, give the dict of its attributes instead."""
    part = holder[name]
    return part if isinstance(part, dict | list) else getattr(part, "__dict__", part)


def _numbers(holder: Any, path: tuple[Any, ...], depth: int) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the path, holder and value of each number or small array within `depth` levels."""
    for name, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, int | float | np.number | np.ndarray):
            if np.size(value) <= _LARGEST:
                yield (*path, name), holder, copy(value)
        elif depth and not isinstance(value, Env | Space | type):
            inner = _part(holder, name)
            if isinstance(inner, dict | list) and (len(inner) <= _LARGEST or not path):
                yield from _numbers(inner, (*path, name), depth - 1)
