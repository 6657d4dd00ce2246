"""Definitions 8 to 11, for a model that can be run."""

from collections.abc import Iterator
from dataclasses import replace
from math import exp, isfinite, log, nan
from statistics import fmean, median
from time import perf_counter
from typing import NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.xq.edits import Search, size
from qpwm.xq.identities import violations
from qpwm.xq.model import Model, Runs, Samples, check_names, holds
from qpwm.xq.score import COMPONENTS, Finding, Report

STEP = 0.02  # of the central difference, in the input's logarithm
REPLICATES = 100  # independent runs behind a standard error, which is then good to 7%
_BUDGETS = 5  # each a quarter of the next
_ROUNDING = 1e-9


class Budget(NamedTuple):
    samples: int
    seconds: float  # the median of a run
    se: float


def score_model(model: Model, samples: int = 10_000, seed: int = 0) -> Report:
    """Each component is the mean of its findings, and not measured if it has none."""
    runs = _checked_runs(model, samples, seed)
    baseline, inputs = runs.sample({})
    findings = (
        *_stiffness(runs),
        *_consistency(runs, baseline),
        *_hardness(runs, runs.summary(baseline), runs.broken(baseline, inputs)),
        _noise_control(runs),
    )
    scores = ([f.score or 0 for f in findings if f.component == name] for name in COMPONENTS)
    S, CC, HtV, R = (fmean(own) if own else None for own in scores)
    return Report(S, CC, HtV, R, findings)


def budget_curve(model: Model, samples: int = 10_000, seed: int = 0) -> list[Budget]:
    """Latency and residual Monte Carlo error, at budgets that rise fourfold up to `samples`."""
    runs = _checked_runs(model, samples, seed)
    budgets = sorted({max(2, samples // 4**i) for i in range(_BUDGETS)})
    return [_replicated(replace(runs, n=n)) for n in budgets]


def elasticity(runs: Runs, name: str) -> float:
    """NaN if the summary reaches 0 or changes its sign within the step."""
    value = runs.model.inputs[name]
    low, high = (runs.summary(runs.sample({name: value * exp(h)})[0]) for h in (-STEP, STEP))
    return log(high / low) / (2 * STEP) if 0 < low * high < np.inf else nan


def _stiffness(runs: Runs) -> Iterator[Finding]:
    for name in runs.model.inputs if runs.model.bands else ():
        found, band = elasticity(runs, name), runs.model.bands.get(name)
        inside = band is not None and band[0] - _ROUNDING <= found <= band[1] + _ROUNDING
        where = (
            f"{'within' if inside else 'outside'} [{band[0]:.3g}, {band[1]:.3g}]"
            if band is not None
            else "and no band"
        )
        detail = f"elasticity {found:z.3f}, {where}" + ": a free knob" * (not inside)
        yield Finding("S", name, float(inside), detail)


def _consistency(runs: Runs, baseline: Samples) -> Iterator[Finding]:
    for one in runs.model.interventions:
        after, inputs = runs.sample(one.do)
        failed = [
            name for name, check in one.checks.items() if not holds(name, check(after, baseline))
        ]
        faults = [f"breaks '{name}'" for name in (*runs.broken(after, inputs), *failed)]
        faults += violations(runs.model, one.do, after, baseline)
        if not isfinite(runs.summary(after)):
            faults.append("the summary is not finite")
        yield Finding("CC", str(one), float(not faults), "; ".join(faults) or "consistent")


def _hardness(runs: Runs, summary: float, broken: list[str]) -> Iterator[Finding]:
    model, search = runs.model, Search(runs, broken)
    for outcome in list(model.alternatives) or [summary / 2, 2 * summary]:
        subject, edit = f"{outcome:.4g} in place of {summary:.4g}", search.nearest(outcome)
        if edit is None:
            yield Finding("HtV", subject, 1.0, f"no edit up to size {model.max_edit:g} was found")
            continue
        changes = [
            f"{name} x {exp(x):.3g}" for name, x in zip(model.inputs, edit, strict=True) if x
        ]
        detail = f"fitted by {', '.join(changes)}" if changes else "already within the tolerance"
        yield Finding("HtV", subject, size(edit) / model.max_edit, detail)


def _noise_control(runs: Runs) -> Finding:
    se, tolerance = _replicated(runs).se, runs.model.tolerance
    detail = f"standard error {se:.3g}, against a tolerance of {tolerance:g}"
    return Finding(
        "R", f"{runs.n:,} samples", 1 - se / tolerance if se < tolerance else 0.0, detail
    )


def _replicated(runs: Runs) -> Budget:
    """Whole runs, not a bootstrap, so that draws which depend on one another are no problem."""
    summaries, seconds = [], []
    for replicate in range(REPLICATES):
        began = perf_counter()
        summaries.append(runs.summary(runs.sample({}, replicate)[0]))
        seconds.append(perf_counter() - began)
    finite = np.isfinite(summaries).all()
    se = np.std(np.subtract(summaries, summaries[0]), ddof=1) if finite else np.inf
    return Budget(runs.n, median(seconds), float(se))


def _checked_runs(model: Model, samples: int, seed: int) -> Runs:
    if not isinstance(model, Model):
        raise QpwmError(f"A qpwm.xq.Model is needed, not a {type(model).__name__}.")
    for name, value, least in ("samples", samples, 2), ("seed", seed, 0):
        if not isinstance(value, int | np.integer) or value < least:
            raise QpwmError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    runs = Runs(model, samples, seed)
    (first, _), (again, _) = runs.sample({}), runs.sample({})
    variables = sorted(model.nodes - set(model.inputs))
    check_names(
        "parents, which holds inputs and sampled variables,", variables, [*model.inputs, *first]
    )
    for name in variables:
        if first[name].shape != (samples,) or first[name].dtype.kind not in "biuf":
            raise QpwmError(f"'{name}' is in parents, so the sampler must give n numbers for it.")
    if not isfinite(summary := runs.summary(first)) or summary == 0:
        raise QpwmError(f"The summary is {summary}, where no elasticity exists. Choose another.")
    if runs.summary(again) != summary:
        raise QpwmError("Two runs with one seed differ. Draw all random numbers from `rng`.")
    return runs
