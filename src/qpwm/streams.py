"""Counter-based random numbers: every draw is a pure function of a key and its coordinates.

No result can then depend on the number of cores, the size of a chunk or a resumed run.
"""

from hashlib import blake2b

import numpy as np
from numpy.typing import ArrayLike

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stream(seed: int, *names: str | int) -> int:
    """Derive the 63-bit key of an independent stream of random numbers from a seed and names."""
    text = "/".join(str(part) for part in (seed, *names))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1


def uniform(key: int, *counters: ArrayLike) -> np.ndarray:
    """Draw a number in [0, 1) for each entry of the counters, broadcast together."""
    bits = np.array([key], dtype=np.uint64)
    for counter in counters:
        bits = _scramble(bits + _GOLDEN * np.atleast_1d(np.add(counter, 1)).astype(np.uint64))
    return (bits >> np.uint64(11)).view(np.int64) * 2.0**-53


def normal(key: int, *counters: ArrayLike) -> np.ndarray:
    """Draw a standard normal number for each entry of the counters, by the Box-Muller transform."""
    radius, turn = (uniform(stream(key, part), *counters) for part in ("radius", "turn"))
    return np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * turn)


def _scramble(bits: np.ndarray) -> np.ndarray:
    """Hash 64-bit integers in place, by the finaliser of SplitMix64."""
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
