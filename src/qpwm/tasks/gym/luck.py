"""The one source of an environment's random numbers, which we seed before each call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_SPREADER = 0x9E3779B97F4A7C15F39CC0605CEDC835  # odd, so that no two draws give one seed
_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645  # of PCG64's step


class Luck:
    """The random generators that we give an environment, and seed before each of its calls.

    They stay the same objects, since the environment may hold them anywhere.
    """

    def __init__(self) -> None:
        self._bits, self._twister = np.random.PCG64(0), np.random.MT19937(0)
        self._seeded: Any = self._bits.state
        self.generator = np.random.Generator(self._bits)
        self._legacy: np.random.RandomState | None = None

    @property
    def drew(self) -> bool:
        """Whether any number was taken since `seed`."""
        return self._bits.state["state"] != self._seeded["state"]

    @property
    def drew_once(self) -> bool:
        """Whether exactly one number was taken since `seed`."""
        seeded = self._seeded["state"]
        following = (seeded["state"] * _MULTIPLIER + seeded["inc"]) % 2**128
        return self._bits.state["state"]["state"] == following

    def seed(self, draw: float) -> None:
        """Seed from a number in [0, 1), several times as fast as making a generator."""
        self._seeded["state"]["state"] = int(draw * 2**53) * _SPREADER % 2**128
        self._set(self._seeded)

    def seed_as_gymnasium(self, seed: int) -> None:
        """Seed so as to give the numbers that `np_random` would after `reset(seed=seed)`."""
        self._set(np.random.PCG64(seed).state)

    def in_place_of(self, other: Any) -> Any:
        """Give our generator of the same kind as another."""
        if isinstance(other, np.random.Generator):
            return self.generator
        self._legacy = self._legacy or np.random.RandomState(self._bits)
        return self._legacy

    def take_over(self, other: Any) -> None:
        """Make another generator draw our numbers."""
        type(other).__init__(other, self._bits)

    @contextmanager
    def reading(self, words: list[int]) -> Iterator[Callable[[], int]]:
        """Within the block, draw random numbers from these 624 words of a Mersenne twister.

        It yields a function that reads the next output, which tells how many words were taken.
        """
        state: Any = {"key": words, "pos": 0}  # a list is read faster than an array
        self._twister.state = {"bit_generator": "MT19937", "state": state}
        self._draw_from(self._twister)
        try:
            yield lambda: int(self._twister.random_raw())  # its `state` is slow to read
        finally:
            self._draw_from(self._bits)

    def _set(self, state: Any) -> None:
        """Put the bit generator into a state, and drop any number that a legacy generator holds."""
        self._bits.state = state
        if self._legacy:  # it keeps a second normal number for the next call
            np.random.RandomState.__init__(self._legacy, self._bits)

    def _draw_from(self, bits: np.random.BitGenerator) -> None:
        """Make our generators take their bits from another source."""
        np.random.Generator.__init__(self.generator, bits)
        if self._legacy:
            np.random.RandomState.__init__(self._legacy, bits)
