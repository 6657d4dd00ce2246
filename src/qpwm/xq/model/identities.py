"""Test on samples the identities of the do-calculus that a causal graph implies.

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
    """Test an intervention's samples by each identity that applies, and list its violations.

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
            if _differ_in_distribution(after[name], before[name])
        ]
    if len(do) == len(variables) == 1 and (effects := sorted(affected - set(do))):
        ((cause, value),) = do.items()
        parents = [before[p] for p in model.parents.get(cause, ()) if p not in model.inputs]
        if strata := _strata(parents, np.isclose(before[cause], value)):
            found["rule 2"] = [
                f"{name} is not what adjusting for the parents of {cause} gives (rule 2)"
                for name in effects
                if _contradicts_adjustment(after[name], before[name], *strata)
            ]
    return found


def _descendants(parents: Mapping[str, Sequence[str]], found: set[str]) -> set[str]:
    """Return these nodes together with all that descend from them."""
    while more := {name for name, causes in parents.items() if found & set(causes)} - found:
        found = found | more
    return found


def _differ_in_distribution(a: np.ndarray, b: np.ndarray) -> bool:
    """Say whether two samples come from different distributions, by Kolmogorov-Smirnov.

    The test is skipped where common random numbers make them equal, draw for draw.
    """
    if a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=0):
        return False
    return not ks_2samp(a.astype(float), b.astype(float), method="asymp").pvalue >= LEVEL


def _strata(parents: list[np.ndarray], seen: np.ndarray) -> tuple[np.ndarray, list] | None:
    """Group the draws by their parents' values, for the adjustment formula.

    Returns each stratum's share, and those of its draws in which the cause was `seen` at the value
    that is set. It is None if the strata are too many, or one has too few such draws.
    """
    rows = np.column_stack([np.zeros(len(seen)), *parents])
    _, stratum, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    if len(counts) > _MAX_STRATA:
        return None
    members = [np.flatnonzero(seen & (stratum == i)) for i in range(len(counts))]
    return (counts / len(seen), members) if min(map(len, members)) >= _MIN_DRAWS else None


def _contradicts_adjustment(
    after: np.ndarray, before: np.ndarray, shares: np.ndarray, members: list
) -> bool:
    """Say whether E[Y | do(x)] differs from the sum of P(parents) E[Y | x, parents], by z-test."""
    means = np.array([before[draws].mean() for draws in members])
    # A stratum in which a rare outcome never came up must not count as certain.
    floor = np.ptp(np.append(after, before).astype(float)) ** 2
    errors = [(before[draws].var() + floor / len(draws)) / len(draws) for draws in members]
    expected = shares @ means
    variance = shares**2 @ errors + (after.var() + shares @ (means - expected) ** 2) / len(after)
    gap = abs(after.mean() - expected)
    return not gap <= norm.isf(LEVEL / 2) * variance**0.5 + 1e-9 * abs(expected)
