"""Translate an environment's native observations and actions to our flat ones, and back."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from math import prod
from operator import getitem
from typing import Any
from zlib import crc32

import gymnasium
import numpy as np
from gymnasium import spaces

from qpwm.errors import QpwmError
from qpwm.tasks.simulator import NO_BOUNDS, scaled, unscaled

MAX_ACTIONS = 1000
_TEXT_BITS = 32
_ORDERS_LETTERS = [*map(int, gymnasium.__version__.split(".")[:2])] >= [1, 4]


class Observations:
    """Flattens the observations of one space as Gymnasium does, but with checks, and restores them.

    Text that Gymnasium cannot flatten becomes a checksum.
    """

    def __init__(self, source: str, space: Any) -> None:
        self._source, self.space = source, space
        self.texts: dict[bytes, str] = {}
        self._leaves = list(_leaves(space))
        self._sizes = [_size(leaf) for _, leaf in self._leaves]
        if any(isinstance(leaf, spaces.OneOf) for _, leaf in self._leaves):
            raise QpwmError(
                f"{source} has a OneOf in its observation_space, so its observations have no one "
                "form. Wrap it in gymnasium.wrappers.FlattenObservation."
            )
        if None in self._sizes:
            raise QpwmError(f"{source} needs an observation_space of one size, not {space}.")

    @property
    def size(self) -> int:
        """The number of entries in a flat observation."""
        return sum(filter(None, self._sizes))

    def flat(self, seen: Any) -> np.ndarray:
        """Flatten an observation, in single precision unless that would merge whole numbers."""
        try:
            parts = [
                self._flat(leaf, reduce(getitem, path, seen)).reshape(size)
                for (path, leaf), size in zip(self._leaves, self._sizes, strict=True)
            ]
        except (IndexError, KeyError, OverflowError, TypeError, ValueError):
            raise QpwmError(
                f"{self._source} has no observation {seen!r:.200}: it is not in {self.space}."
            ) from None
        if (exact := np.concatenate(parts)).dtype == np.float32:
            return exact
        if (large := np.abs(exact) > 2**24).any() and not (exact[large] % 1).any():
            if any(part.dtype.kind in "iu" and (np.abs(part) > 2**53).any() for part in parts):
                raise QpwmError(f"{self._source} gave {seen!r:.200}, which no float holds exactly.")
            return exact.astype(float)
        return exact.astype(np.float32)

    def native(self, flat: np.ndarray) -> Any:
        """Turn a flat observation back into the environment's native form."""
        values = iter(np.split(flat, np.cumsum(self._sizes)[:-1]))  # type: ignore[arg-type]

        def built(space: Any) -> Any:
            """Build one space's part of the observation from the next flat values."""
            if isinstance(space, spaces.Dict):
                return {name: built(inner) for name, inner in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(map(built, space))
            if _is_text(space):
                if (checksum := next(values).astype(np.uint8).tobytes()) not in self.texts:
                    raise QpwmError(
                        f"{self._source} shows a text too rare to be found again for the policy. "
                        "Declare its space as gymnasium.spaces.Text."
                    )
                return self.texts[checksum]
            if isinstance(space, spaces.Text):
                letters = _letters(space)
                return "".join(letters[int(i)] for i in next(values) if i < len(letters))
            return spaces.unflatten(space, next(values).copy())

        return built(self.space)

    def _flat(self, leaf: Any, value: Any) -> np.ndarray:
        """Turn the value of one innermost space into an array, or raise if it is outside it."""
        if isinstance(leaf, spaces.Box):
            array = np.asarray(value)
            return array if array.dtype.kind in "biuf" else array.astype(float)
        if isinstance(leaf, spaces.Discrete) and isinstance(value, int | np.integer):
            if not 0 <= (place := int(value) - int(leaf.start)) < leaf.n:
                raise ValueError
            one_hot = np.zeros(leaf.n, np.float32)
            one_hot[place] = 1
            return one_hot  # as below, in a tenth of the time
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
            index = np.ravel(value - leaf.start)
            if (
                index.shape != counts.shape
                or ((index < 0) | (index >= counts) | (index % 1 != 0)).any()
            ):
                raise ValueError
            one_hot = np.zeros(counts.sum(), np.float32)
            one_hot[counts.cumsum() - counts + index.astype(int)] = 1
            return one_hot
        if isinstance(leaf, spaces.Text):
            letters = _letters(leaf)
            padding = [len(letters)] * (leaf.max_length - len(value))
            return np.array([*map(letters.index, value), *padding])
        if isinstance(value, str):
            bits = np.unpackbits(np.frombuffer(crc32(value.encode()).to_bytes(4), np.uint8))
            self.texts[bits.tobytes()] = value
            return bits
        return np.asarray(spaces.flatten(leaf, value))


class Actions:
    """Translates the actions of one space. Ours are numbers from 0, or vectors in [-1, 1]."""

    def __init__(self, source: str, space: Any) -> None:
        self._source, self.space, self.bounds = source, space, NO_BOUNDS
        self.choices: list[Any] = []
        if isinstance(space, spaces.Discrete):
            self.choices = list(range(space.start, space.start + space.n))
        elif isinstance(space, spaces.MultiDiscrete):
            if (count := prod(space.nvec.ravel().tolist())) > MAX_ACTIONS:
                raise QpwmError(
                    f"{source} has {count:,} combinations of actions, and the limit is "
                    f"{MAX_ACTIONS:,}. Offer fewer with a gymnasium.ActionWrapper."
                )
            every = np.array(list(np.ndindex(*space.nvec.ravel())), space.dtype)
            self.choices = list(every.reshape(-1, *space.shape) + space.start)
        elif isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded():
            self.bounds = np.array([space.low.ravel(), space.high.ravel()], float)
        else:
            raise QpwmError(
                f"{source} needs a Discrete or MultiDiscrete action_space, or a Box of floats "
                f"with bounds, not {space}."
            )
        self._numbers = {
            tuple(np.ravel(choice).tolist()): i for i, choice in enumerate(self.choices)
        }

    def __len__(self) -> int:
        """The number of choices, or of a vector's entries."""
        return len(self.choices) or self.bounds.shape[1]

    @property
    def names(self) -> list[str]:
        """A name for each choice, or for each entry of a vector."""
        return list(map(str, self.choices or range(len(self))))

    def at(self, uniforms: np.ndarray) -> Any:
        """Draw one of our actions uniformly, from numbers in [0, 1): one, or one for each entry."""
        return int(uniforms[0] * len(self)) if self.choices else 2 * uniforms[: len(self)] - 1

    def allowed(self, masks: Any) -> np.ndarray:
        """Turn what `action_masks()` gives, in sb3-contrib's layout, into a flag per choice."""
        several = isinstance(self.space, spaces.MultiDiscrete)
        sizes = self.space.nvec.ravel() if several else [len(self.choices)]
        flags = np.concatenate(list(map(np.ravel, masks))).astype(bool)
        if len(flags) != sum(sizes):
            raise QpwmError(
                f"{self._source}: action_masks() gave {len(flags)} flags, and {self.space} needs "
                f"{sum(sizes)}."
            )
        legal = reduce(np.logical_and.outer, np.split(flags, np.cumsum(sizes)[:-1])).ravel()
        if not legal.any():
            raise QpwmError(
                f"{self._source}: action_masks() allows no action, and the episode has not ended."
            )
        return legal

    def native(self, ours: Any) -> Any:
        """Turn one of our actions into the form that the environment's `step` takes."""
        if self.choices:
            choice = self.choices[ours]
            return choice if type(choice) is int else choice.copy()
        vector = unscaled(np.asarray(ours), self.bounds).reshape(self.space.shape)
        return vector.astype(self.space.dtype)

    def ours(self, native: Any) -> Any:
        """Turn one of the environment's native actions into ours, and refuse any other value."""
        with suppress(KeyError, TypeError, ValueError):
            if self.choices:
                return self._numbers[tuple(np.ravel(native).tolist())]
            if np.isfinite(flat := np.asarray(native, float).reshape(len(self))).all():
                return scaled(flat, self.bounds)
        raise QpwmError(f"{self._source} has no action {native!r:.80}: it is not in {self.space}.")


def _leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield each innermost space of nested Dicts and Tuples, with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for name, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(inner, (*path, name))
    else:
        yield path, space


def _letters(space: spaces.Text) -> Sequence[str]:
    """Give a text's alphabet in order. Before 1.4, Gymnasium's order varied by process."""
    return space.character_list if _ORDERS_LETTERS else sorted(space.character_set)


def _is_text(leaf: Any) -> bool:
    """Say whether a space is a custom one that holds text, as MiniGrid's missions are."""
    foreign = not type(leaf).__module__.startswith("gymnasium.")
    return foreign and isinstance(leaf, spaces.Space) and isinstance(leaf.sample(), str)


def _size(leaf: Any) -> int | None:
    """Give the number of flat entries of an innermost space, or None if it has no fixed size."""
    if _is_text(leaf):
        return _TEXT_BITS
    with suppress(AttributeError, NotImplementedError, ValueError):
        return spaces.flatdim(leaf)
    return None
