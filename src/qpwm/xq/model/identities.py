"""The identities of the do-calculus that a causal graph implies, tested on samples.

Under `do`, a variable keeps the value that it was set to, and those that do not descend from it
keep their distribution (rule 3, by Kolmogorov-Smirnov); a model that conditions moves them. If one
variable is set, its descendants' means equal the adjustment for its parents (rule 2, by a z-test).
That needs few strata with many draws, since only then can they be estimated without a model.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import ks_2samp, norm

from qpwm.xq.model.definition import Inputs, Model, Samples

LEVEL = 1e-4  # each test's chance of a false alarm
HELD = "the value set"
_MAX_STRATA, _MIN_DRAWS = 50, 30  # of the adjustment formula, and in each of them


def identities(model: Model, do: Inputs, after: Samples, before: Samples) -> dict[str, list[str]]:
    """Each that can be tested, with its violations.

    Nothing is known of an input that the graph leaves out, so it may affect any variable.
    """
    found, variables = {}, [name for name in do if name not in model.inputs]
    if variables:
        loose = (name for name in variables if not np.allclose(after[name], do[name]))
        found[HELD] = [f"{name} is not held at {do[name]:g}" for name in loose]
    if not model.nodes >= set(do):
        return found
    affected = _descendants(model.parents, set(do))
    if spared := sorted(model.nodes - affected - set(model.inputs)):
        found["rule 3"] = [
            f"{name} moved, though it does not descend from what was set (rule 3)"
            for name in spared
            if _differ(after[name], before[name])
        ]
    if len(do) == len(variables) == 1 and (effects := sorted(affected - set(do))):
        ((cause, value),) = do.items()
        parents = [before[p] for p in model.parents.get(cause, ()) if p not in model.inputs]
        if strata := _strata(parents, np.isclose(before[cause], value)):
            found["rule 2"] = [
                f"{name} is not what adjusting for the parents of {cause} gives (rule 2)"
                for name in effects
                if _misadjusted(after[name], before[name], *strata)
            ]
    return found


def _descendants(parents: Mapping[str, Sequence[str]], found: set[str]) -> set[str]:
    """Themselves included."""
    while more := {name for name, own in parents.items() if found & set(own)} - found:
        found = found | more
    return found


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    """In distribution. Common random numbers often make them equal, draw for draw."""
    if a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=0):
        return False
    return not ks_2samp(a.astype(float), b.astype(float), method="asymp").pvalue >= LEVEL


def _strata(parents: list[np.ndarray], seen: np.ndarray) -> tuple[np.ndarray, list] | None:
    """Each one's share, and its draws in which the value was seen; None if there are too few."""
    rows = np.column_stack([np.zeros(len(seen)), *parents])
    _, stratum, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    if len(counts) > _MAX_STRATA:
        return None
    members = [np.flatnonzero(seen & (stratum == i)) for i in range(len(counts))]
    return (counts / len(seen), members) if min(map(len, members)) >= _MIN_DRAWS else None


def _misadjusted(after: np.ndarray, before: np.ndarray, shares: np.ndarray, members: list) -> bool:
    """E[Y | do(x)] against the sum of P(parents) E[Y | x, parents], by a z-test."""
    means = np.array([before[own].mean() for own in members])
    # A stratum in which a rare outcome never came up must not count as certain.
    floor = np.ptp(np.append(after, before).astype(float)) ** 2
    errors = [(before[own].var() + floor / len(own)) / len(own) for own in members]
    expected = shares @ means
    variance = shares**2 @ errors + (after.var() + shares @ (means - expected) ** 2) / len(after)
    gap = abs(after.mean() - expected)
    return not gap <= norm.isf(LEVEL / 2) * variance**0.5 + 1e-9 * abs(expected)
