"""Score stiffness (Definition 8): whether each input's elasticity lies in its stated band.

An elasticity is the mean of five central differences of 2%, on common random numbers. That is exact
for a power law, however noisy. The step shrinks, to .03% at least, while the sampler fails or a
shorter one gives another answer.
"""

from collections.abc import Iterator, Mapping
from math import exp, inf, log, nan
from typing import NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.xq.model.definition import Model, Runs
from qpwm.xq.score import Finding

STEPS = 0.02, 0.005, 0.00125, 0.0003  # in the input's logarithm
_REPLICATES = 5
_ROUNDING = 1e-9


class Elasticity(NamedTuple):
    """The percent by which the summary moves for 1% of an input, and its standard error."""

    value: float  # NaN if the summary reaches 0 or changes its sign within every step
    se: float


def stiffness(model: Model, elasticities: Mapping[str, Elasticity]) -> Iterator[Finding]:
    """Score S: yield a finding for each input, which passes if its elasticity is in its band."""
    for name, (value, se) in elasticities.items():
        band = model.bands.get(name)
        detail, inside = f"elasticity {value:z.3f}", False
        if se >= 0.0005:
            detail += f" +- {se:.3f}"
        if band is None:
            detail += ", and no band"
        else:
            inside = band[0] - _ROUNDING <= value <= band[1] + _ROUNDING
            detail += f", {'within' if inside else 'outside'} [{band[0]:.3g}, {band[1]:.3g}]"
        if band is not None and min(abs(value - end) for end in band) < 2 * se - _ROUNDING:
            detail += ", but too noisy to be sure: raise the samples"
        elif not inside:
            detail += ": a free knob"
        yield Finding("S", name, float(inside), detail)


def elasticity(runs: Runs, name: str) -> Elasticity:
    """Estimate the summary's elasticity in the input `name`.

    It takes the longest step that the next does not contradict, since a shorter one is noisier.
    """
    found, failure = None, None
    for step in STEPS:
        try:
            finer = _elasticity_at_step(runs, name, step)
        except (ArithmeticError, TypeError, ValueError) as error:  # such as a chance above 1
            failure = error
            continue
        if found and abs(finer.value - found.value) <= 4 * finer.se + 0.002 * abs(finer.value):
            break
        found = finer
    if found is None:
        raise QpwmError(
            f"The model fails when '{name}' moves by {STEPS[-1]:.2%} ({failure}). An input must "
            "vary smoothly both ways: keep counts and values at a limit out of `inputs`."
        ) from failure
    return found


def _elasticity_at_step(runs: Runs, name: str, step: float) -> Elasticity:
    """Estimate an elasticity by central differences of one step in the input's logarithm."""
    ends = [{name: runs.model.inputs[name] * exp(h)} for h in (-step, step)]
    slopes = []
    for replicate in range(_REPLICATES):
        low, high = (runs.summary(runs.sample(end, replicate)[0]) for end in ends)
        slopes.append(log(high / low) / (2 * step) if 0 < low * high < inf else nan)
    return Elasticity(float(np.mean(slopes)), float(np.std(slopes, ddof=1) / _REPLICATES**0.5))
