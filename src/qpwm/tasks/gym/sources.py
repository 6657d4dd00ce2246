"""Make the Gymnasium environment that a task's `source` names."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from inspect import signature
from itertools import count
from typing import Any

import gymnasium

from qpwm.errors import QpwmError
from qpwm.plugins import is_code, load_object

_REGISTERED_BY = {
    **dict.fromkeys(("MiniGrid-", "BabyAI-"), "minigrid"),
    **dict.fromkeys(("MortarMayhem", "MysteryPath", "SearingSpotlights"), "memory_gym"),
    "ALE/": "ale_py",
    "popgym-": "popgym",
}
_lent: dict[str, Any] = {}
_loans = count(1)


@contextmanager
def lent(task: Any) -> Iterator[str]:
    """Register an environment or a factory for the block, and yield a `source` that names it.

    That source means nothing in another process.
    """
    name = getattr(task, "__name__", type(getattr(task, "unwrapped", task)).__name__)
    _lent[source := f"{name} #{next(_loans)}"] = task
    try:
        yield source
    finally:
        del _lent[source]


def shown_name(source: str) -> str:
    """Give a source as a message names it, without the number of a loan."""
    return source.partition(" #")[0] if source in _lent else source


def make_environment(source: str, arguments: Mapping[str, Any]) -> gymnasium.Env:
    """Make an environment from a Gymnasium id, a `file.py:Name`, or a source from `lent`."""
    if source not in _lent and not is_code(source):
        return _registered(source, arguments)
    make = _lent[source] if source in _lent else load_object(source)
    name = shown_name(source)
    if isinstance(make, gymnasium.Env):
        if arguments:
            raise QpwmError(f"{name} is made already, so it takes no arguments.")
        return make
    try:
        signature(make).bind(**arguments)
    except TypeError as error:
        raise QpwmError(f"{name} cannot be made from the task's arguments: {error}.") from None
    if not isinstance(env := make(**arguments), gymnasium.Env):
        raise QpwmError(f"{name} must make a gymnasium.Env, not a {type(env).__name__}.")
    return env


def environment_maker(source: str, arguments: Mapping[str, Any]) -> Callable[[], gymnasium.Env]:
    """Give a call that makes a source's environment, in any process that it is pickled to."""
    if source not in _lent:
        return partial(make_environment, source, arguments)
    if isinstance(task := _lent[source], gymnasium.Env):
        return lambda: task
    return partial(task, **arguments)


def _registered(name: str, arguments: Mapping[str, Any]) -> gymnasium.Env:
    """Make an environment from its Gymnasium id, after importing the package that registers it."""
    try:
        for prefix, package in _REGISTERED_BY.items():
            if name.startswith(prefix):
                import_module(package)
        return gymnasium.make(name, **arguments)
    except ModuleNotFoundError as error:
        raise QpwmError(f"{name} needs a package that is not installed. {error}.") from None
    except gymnasium.error.Error as error:
        raise QpwmError(f"'{name}' is no file, and Gymnasium cannot make it: {error}") from None
    except TypeError as error:
        raise QpwmError(f"{name} cannot be made from the task's arguments: {error}") from None
