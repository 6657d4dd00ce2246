"""The reset that a particle begins with, and the redrawing of what it has not shown.

Episodes and the filter share their resets, so an observation can give away which one it was, and
with it all that the reset drew. Each random number of a reset is therefore drawn again, and the new
one kept if the same observations follow: a Metropolis move, which leaves the posterior as it is.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from qpwm.tasks.adapters.environment import Environment, Step

SITES = 32  # a reset's first 31 words are redrawn one by one, and the rest together
_WORDS = 624
AS_DRAWN = np.full(SITES, np.nan)


def started(env: "Environment", draw: float, redrawn: np.ndarray = AS_DRAWN) -> "tuple[Step, int]":
    """`redrawn` has a draw, or NaN, for each site. Also how many sites may hide something."""
    if env.particles:
        return env.reset(draw), 0
    words = _words(draw)
    for site in np.flatnonzero(~np.isnan(redrawn)):
        if site < SITES - 1:
            words[site] = _untempered(int(redrawn[site] * 2**32))
        else:
            words[site:] = _words(redrawn[site])[site:]
    step, taken = env.traced_reset(words)
    return step, min(taken, SITES)


def replayed(
    env: "Environment", path: Sequence[float], redrawn: np.ndarray, actions: Any
) -> "Iterator[Step]":
    """Each step of a path, which is the reset's draw and then each step's."""
    yield (step := env.kept(started(env, path[0], redrawn)[0]))
    for action, draw in zip(actions, path[1:], strict=False):
        yield (step := env.kept(env.after(step, action, draw)))


def redraws(
    env: "Environment", path: Sequence[float], actions: Any, draws: np.ndarray
) -> Iterator[np.ndarray]:
    """One `redrawn` for each row of `draws` [K, SITES], all showing what the path shows."""
    first, sites = started(env, path[0])
    key, numbers = first.key, env.numbers()
    shown = [s.observation for s in replayed(env, path, AS_DRAWN, actions)] if sites else []

    def hides(trial: np.ndarray, site: int) -> bool:
        alone = np.where(np.arange(SITES) == site, trial, np.nan)
        step = started(env, path[0], alone)[0]
        if step.key == key or not np.array_equal(step.observation, shown[0]):
            return False
        other = env.numbers()
        if other != numbers and len(other) == len(numbers) and np.allclose(other, numbers, 1e-6):
            return False  # the low bits of a number, which would only stop rollouts being shared
        steps = zip(replayed(env, path, trial, actions), shown, strict=True)
        return all(np.array_equal(s.observation, seen) and not s.ended for s, seen in steps)

    for row in draws:
        redrawn = AS_DRAWN
        for site in range(sites):
            trial = np.where(np.arange(SITES) == site, row, redrawn)
            redrawn = trial if hides(trial, site) else redrawn
        yield redrawn


def _words(draw: float) -> np.ndarray:
    return np.random.PCG64(int(draw * 2**53)).random_raw(_WORDS // 2).view(np.uint32)


def _untempered(output: int) -> int:
    """The word for which a Mersenne twister gives this output."""
    word = output ^ output >> 18
    word ^= word << 15 & 0xEFC60000
    mixed = word
    for _ in range(4):
        word = mixed ^ word << 7 & 0x9D2C5680
    return word ^ word >> 11 ^ word >> 22
