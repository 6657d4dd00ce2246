"""Save and restore an environment that has no `set_state`, by the attributes that change."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from gymnasium import Space, Wrapper, wrappers
from gymnasium.envs.registration import EnvSpec

from qpwm.errors import QpwmError
from qpwm.tasks.gym.states import key_of

# These count and check, and are put back as they were after a reset.
BOOKKEEPING = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)
_MONITOR = "stable_baselines3.common.monitor", "Monitor"
_NO_STATE = "env", "_np_random", "_np_random_seed"
_ABSENT = object()
# By the package of an object that an environment holds. No attribute shows what these keep.
_ENGINES = {
    "ale_py": "the Atari emulator",
    "Box2D": "the Box2D engine",
    "mujoco": "the MuJoCo engine",
    "pybullet_utils": "the PyBullet engine",
    "vizdoom": "the ViZDoom engine",
}


def layers(env: Any) -> Iterator[Any]:
    """Yield an environment's wrappers from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, Wrapper):
        yield from layers(env.env)


def without_monitors(env: Any) -> Any:
    """Take out Stable-Baselines3's `Monitor`, which would log every rollout as an episode.

    The wrappers around one are replaced by shallow copies, so the user's own chain stays whole.
    """
    if not isinstance(env, Wrapper):
        return env
    inner = without_monitors(env.env)
    if (type(env).__module__, type(env).__name__) == _MONITOR:
        return inner
    if inner is not env.env:
        env = copy(env)
        env.env = inner
    return env


def check_engine(source: str, env: Any) -> None:
    """Refuse an environment whose state lies in an engine that we know cannot be copied."""
    for value in vars(env.unwrapped).values():
        if engine := _ENGINES.get(type(value).__module__.partition(".")[0]):
            raise QpwmError(
                f"{source} keeps its state in {engine}, which qpwm cannot copy. Wrap it in a class "
                "whose get_state() and set_state(state) save and load all of the engine's state."
            )


class Copier:
    """A `get_state` and `set_state` for an environment that has none, made from its attributes.

    An attribute is part of the state if play was seen to change it, or once it is set anew. The
    rest, such as a table of transitions, is shared by all states and never copied.
    """

    def __init__(self, env: Any, inner: Any, ignored: Sequence[str], moments: Iterator[None]):
        """Watch the environment play, to find which of its attributes change.

        `moments` plays it, pausing now and then, and lastly after a reset. `inner`, if given, has a
        `get_state` and `set_state` that stand for the innermost layer.
        """
        self._inner, self._layers = inner, list(layers(env))
        if inner:
            self._layers.pop()
        self._skipped = [
            set(vars(layer)) if isinstance(layer, BOOKKEEPING) else {*_NO_STATE, *ignored}
            for layer in self._layers
        ]
        seen = [self._keys() for _ in moments]
        self._changing = {
            at
            for keys in seen
            for at in keys
            if any(other.get(at, _ABSENT) != keys[at] for other in seen)
        }
        self._first = {at: key for at, key in seen[-1].items() if at not in self._changing}
        self._shared = [
            {name: value for name, value in vars(layer).items() if (i, name) not in self._changing}
            for i, layer in enumerate(self._layers)
        ]
        attributes = (layer.__dict__ for layer in self._layers)
        self._parts = list(zip(attributes, self._shared, self._skipped, strict=True))

    @property
    def needless(self) -> bool:
        """Whether play changed no attribute, so that there is nothing to copy."""
        return not self._changing

    def get_state(self) -> list[Any]:
        """Give each layer's attributes that are not shared, and last the state of `inner`."""
        state = [
            {k: v for k, v in now.items() if shared.get(k, _ABSENT) is not v and k not in skipped}
            for now, shared, skipped in self._parts
        ]
        return [*state, self._inner.get_state()] if self._inner else state

    def set_state(self, state: list[Any]) -> None:
        """Put a state from `get_state` back into the layers, beside their shared attributes."""
        for (now, shared, _), saved in zip(self._parts, state, strict=False):
            now.clear()
            now.update(shared, **saved)
        if self._inner:
            self._inner.set_state(state[-1])

    def altered(self) -> list[str]:
        """Name the shared attributes that have changed in place, and so spoilt every state."""
        return [
            name
            for (layer, name), key in self._first.items()
            if _key(self._shared[layer][name]) != key
        ]

    def _keys(self) -> dict[tuple[int, str], Any]:
        """Give a comparable key for each attribute as it is now, by (layer, name)."""
        return {
            (i, name): _key(value)
            for i, layer in enumerate(self._layers)
            for name, value in vars(layer).items()
            if name not in self._skipped[i]
        }


def _key(value: Any) -> Any:
    """Give a key that compares an attribute by value, or None if it cannot be compared.

    Such an attribute is shared. If a step depends on it, the check of the copy says so.
    """
    if not isinstance(value, Space | EnvSpec):
        with suppress(QpwmError):
            return key_of(value)
    return None
