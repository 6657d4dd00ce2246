"""What a user states about an executable model, and one checked run of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from qpwm.errors import QpwmError, nearest

Inputs = Mapping[str, float]
Samples = Mapping[str, np.ndarray]  # each variable's draws, along the first axis


@dataclass(frozen=True)
class Intervention:
    """`do` sets inputs or variables. A check is given the samples after it, and those before."""

    do: Mapping[str, float]
    checks: Mapping[str, Callable[[Samples, Samples], Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"do({', '.join(f'{name} = {value:g}' for name, value in self.do.items())})"


@dataclass(frozen=True, kw_only=True)
class Model:
    """A model that can be run, and what its mechanism should obey.

    Attributes:
        sampler: From `(inputs, do, n, rng)` to a dict of arrays. `do` holds the variables that an
            intervention sets. Draw from `rng` alone, and the same numbers whatever the inputs.
        inputs: Names and values. Each must be free to move both ways, so none is 0 or a count.
        summary: One number from the samples, and not 0.
        tolerance: The error in the summary that would matter.
        bands: Each input's finite `(low, high)` elasticity. An input without one is a free knob.
            With none at all, S is not measured.
        invariants: Named functions of `(samples, inputs)` that give True or False, or an array.
        interventions: With none, CC is not measured.
        parents: Each variable's direct causes. List an input wherever it acts, or nowhere.
        alternatives: The other outcomes for HtV; by default, half and twice the summary. Name
            your own if those are impossible, since one that no edit reaches scores 1.
        max_edit: The size of edit that scores 1.
    """

    sampler: Callable[[Inputs, Inputs, int, np.random.Generator], Samples]  # inputs, do, n, rng
    inputs: Inputs
    summary: Callable[[Samples], float]
    tolerance: float
    bands: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    invariants: Mapping[str, Callable[[Samples, Inputs], Any]] = field(default_factory=dict)
    interventions: Sequence[Intervention] = ()
    parents: Mapping[str, Sequence[str]] = field(default_factory=dict)
    alternatives: Sequence[float] = ()
    max_edit: float = 1.0

    def __post_init__(self) -> None:
        for name in ("inputs", "bands", "invariants", "parents"):
            if not isinstance(getattr(self, name), Mapping):
                raise QpwmError(f"{name} must be a dict with names as its keys.")
        for name in ("interventions", "alternatives"):
            if not isinstance(getattr(self, name), Iterable):
                raise QpwmError(f"{name} must be a list.")
            object.__setattr__(self, name, tuple(getattr(self, name)))
        functions = {"sampler": self.sampler, "summary": self.summary, **self.invariants}
        for name in (name for name, function in functions.items() if not callable(function)):
            raise QpwmError(f"'{name}' must be a function.")
        for name in ("tolerance", "max_edit"):
            if not _is_number(value := getattr(self, name)) or value <= 0:
                raise QpwmError(f"{name} must be a number above 0, not {value!r}.")
        if not all(map(_is_number, self.alternatives)):
            raise QpwmError(f"alternatives must be finite numbers, not {self.alternatives!r}.")
        self._check_inputs()
        self._check_battery()

    def _check_inputs(self) -> None:
        if not self.inputs:
            raise QpwmError("A model needs at least one named input.")
        for name, value in self.inputs.items():
            if not _is_number(value) or value == 0:
                raise QpwmError(
                    f"Input '{name}' must be a finite number other than 0, where an elasticity is "
                    f"undefined; not {value!r}."
                )
        check_names("bands", self.bands, self.inputs)
        for name, band in self.bands.items():
            pair = np.shape(band) == (2,) and all(map(_is_number, band))
            if not pair or list(band) != sorted(band):
                raise QpwmError(f"The band of '{name}' must be a finite (low, high), not {band!r}.")
        # Tuples, since a pandas Series would look its ends up by label.
        object.__setattr__(self, "bands", {name: tuple(ends) for name, ends in self.bands.items()})

    def _check_battery(self) -> None:
        for name, own in self.parents.items():
            if isinstance(own, str) or name in self.inputs:
                raise QpwmError(f"parents['{name}'] must list the causes of a sampled variable.")
        try:
            TopologicalSorter(self.parents).prepare()
        except CycleError as error:
            raise QpwmError(f"parents has a cycle: {' -> '.join(error.args[1])}.") from None
        for one in self.interventions:
            stated = isinstance(one, Intervention) and isinstance(one.do, Mapping) and one.do
            if not stated or not all(map(_is_number, one.do.values())):
                raise QpwmError(f"Write an intervention as Intervention({{name: number}}): {one!r}")
            if not isinstance(one.checks, Mapping) or not all(map(callable, one.checks.values())):
                raise QpwmError(f"The checks of {one} must be a dict of named functions.")
            check_names(
                f"{one}, which may set inputs and names in parents,", one.do, self._settable
            )

    @property
    def nodes(self) -> set[str]:
        return set(self.parents).union(*self.parents.values())

    @property
    def _settable(self) -> list[str]:
        return sorted({*self.inputs, *self.nodes})


@dataclass(frozen=True)
class Runs:
    """Runs of a model with common random numbers."""

    model: Model
    n: int
    seed: int

    def sample(self, changes: Inputs, replicate: int = 0) -> tuple[Samples, Inputs]:
        """With these inputs or variables set; and the inputs that were used."""
        inputs = {name: changes.get(name, value) for name, value in self.model.inputs.items()}
        do = {name: value for name, value in changes.items() if name not in inputs}
        rng = np.random.default_rng([self.seed, replicate])
        drawn = self.model.sampler(dict(inputs), do, self.n, rng)
        if not isinstance(drawn, Mapping):
            raise QpwmError(
                f"The sampler must return a dict of arrays, not a {type(drawn).__name__}."
            )
        for name in (name for name, values in drawn.items() if np.ma.is_masked(values)):
            raise QpwmError(
                f"The sampler masks some draws of '{name}'. Fill them in, or return the mask as a "
                "variable of its own."
            )
        return {name: np.array(values) for name, values in drawn.items()}, inputs

    def ignores_rng(self) -> bool:
        rng = np.random.default_rng(0)
        before = rng.bit_generator.state
        self.model.sampler(dict(self.model.inputs), {}, self.n, rng)
        return rng.bit_generator.state == before

    def summary(self, samples: Samples) -> float:
        if np.size(value := self.model.summary(samples)) != 1:
            raise QpwmError(f"The summary must be one number, not of shape {np.shape(value)}.")
        return float(np.ravel(value)[0])

    def broken(self, samples: Samples, inputs: Inputs) -> list[str]:
        """The invariants that do not hold."""
        named = self.model.invariants.items()
        return [name for name, invariant in named if not holds(name, invariant(samples, inputs))]


def holds(name: str, verdict: Any) -> bool:
    if np.asarray(verdict).dtype != bool:
        raise QpwmError(
            f"'{name}' must return True or False, or an array of them; not {verdict!r:.60}."
        )
    return bool(np.all(verdict))


def check_names(where: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in (name for name in names if name not in known):
        raise QpwmError(f"{where} cannot name '{name}'. {nearest(str(name), known)}")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and isfinite(value)
