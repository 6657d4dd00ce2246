"""Save an environment's state by pickling its attributes, so that a fork need not replay."""

import io
import pickle
from types import FunctionType, ModuleType
from typing import Any

from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

from qpwm.tasks.gym.copying import layers

_CONSTANT = Space, EnvSpec, FunctionType, ModuleType


class NotCopyable(Exception):
    """An environment's state cannot be saved, or a saved one did not play as the real one."""


class Snapshot:
    """The state of an environment and its wrappers at one moment.

    State that no attribute holds is missed, so whoever restores one must check what follows.
    """

    def __init__(self, env: Any) -> None:
        self._layers = list(layers(env))
        self._emulator = getattr(env.unwrapped, "ale", None)  # Atari's, which saves itself
        self._emulated = self._emulator and self._emulator.cloneState(include_rng=True)
        pickler = _Pickler(file := io.BytesIO(), [*self._layers, self._emulator])
        try:
            pickler.dump([vars(layer) for layer in self._layers])
        except Exception as error:  # an engine's objects refuse in their own ways
            raise NotCopyable from error
        self._saved, self._shared = file.getvalue(), pickler.shared

    @property
    def size(self) -> int:
        """Its bytes, on which the time to restore it depends."""
        return len(self._saved)

    def restore(self) -> None:
        """Put the environment back into this state."""
        states = _Unpickler(io.BytesIO(self._saved), self._shared).load()
        for layer, state in zip(self._layers, states, strict=True):
            vars(layer).clear()
            vars(layer).update(state)
        if self._emulator:
            self._emulator.restoreState(self._emulated)


def _shared_object(number: int) -> Any:
    """Stand in a pickle for an object that is not copied. `_Unpickler` replaces this function."""
    raise NotImplementedError


class _Pickler(pickle.Pickler):
    """Pickles constants, and the objects in `kept`, as their numbers in the list `shared`."""

    def __init__(self, file: io.BytesIO, kept: list[Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._kept = set(map(id, kept))
        self.shared: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if value is _shared_object or not (id(value) in self._kept or isinstance(value, _CONSTANT)):
            return NotImplemented
        self.shared.append(value)
        return _shared_object, (len(self.shared) - 1,)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _shared_object.__name__):
            return self._shared.__getitem__
        return super().find_class(module, name)
