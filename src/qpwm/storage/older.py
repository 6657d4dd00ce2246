"""All that reads the older versions of the stored formats.

A task that an older version stored opens with every field. If its code is gone, it cannot be run.
"""

from dataclasses import MISSING, Field, dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from qpwm.errors import QpwmError
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.sampled.task import SampledTests
from qpwm.tasks.simulator import NO_BOUNDS
from qpwm.tasks.task import Split, Task
from qpwm.tasks.walks import Walks

_REPORTS = 8  # tests that each of `Programs` answered


def _refuse_to_run(*_: Any, **__: Any) -> NoReturn:
    """Stand in for each method whose code is gone, and say how to renew the task."""
    raise QpwmError(
        "This task was compiled by an earlier qpwm, which tested it in another way. "
        "Compile it again with --forcerun compile, or use a new results folder."
    )


@dataclass(frozen=True)
class Programs:
    """The control tests of a task that is not finite, up to version 4 of `task`."""

    programs: np.ndarray  # [J, L] or, for action vectors, [J, L, D]
    probes: np.ndarray  # [J]; 0 is the no-op
    low: np.ndarray  # [J, 8] the report whose chance is 0
    span: np.ndarray  # [J, 8]
    weights: np.ndarray  # [T], which is J x 8

    outcome_values: ClassVar[np.ndarray] = np.array([[0], [1]], np.float32)
    see_rewards: ClassVar[bool] = True

    layout = responses = _refuse_to_run

    @property
    def actions(self) -> np.ndarray:
        """The number of each test's program [T, 1], in place of its actions."""
        return np.repeat(np.c_[: len(self.programs)], _REPORTS, 0)

    @property
    def probe_numbers(self) -> np.ndarray:
        """The probe that each test [T] starts with."""
        return np.repeat(self.probes, _REPORTS)

    @property
    def probed(self) -> np.ndarray:
        """Whether each test [T] starts with a probe other than the no-op."""
        return self.probe_numbers > 0


@dataclass(frozen=True)
class BlackBox:
    """The simulator of a `BlackBoxTask`, which kept each state as a row of numbers."""

    source: str
    arguments: str  # JSON
    horizon: int
    action_names: list[str]
    has_success: bool
    reward_unit: float
    bandwidth: float
    mean: np.ndarray  # [D + X] of a state's numbers and then its observation's
    spread: np.ndarray  # [D + X]
    prototypes: np.ndarray  # [V, D]

    action_bounds: ClassVar[np.ndarray] = NO_BOUNDS

    reset = observe = step = legal = ended = succeeded = _refuse_to_run
    was_cued = hidden_values = expert_policy = _refuse_to_run

    @property
    def n_actions(self) -> int:
        """The number of choices."""
        return len(self.action_names)

    @property
    def observations(self) -> np.ndarray:
        """An empty bank [0, X], which gives the size of an observation."""
        return np.zeros((0, len(self.mean) - self.prototypes.shape[1]), np.float32)


@dataclass(frozen=True)
class BlackBoxTask(Task):
    """A task that is not finite and has ordinary tests, up to version 5 of `task`."""

    simulator: BlackBox
    tests: Walks

    custom = True

    posteriors = build_responses = action_values = valued_beliefs = check_filter = _refuse_to_run


@dataclass(frozen=True)
class BlackBoxSplit(Split):
    """An evaluation split of a `BlackBoxTask`."""

    simulator: BlackBox
    prior: BlackBox


@dataclass(frozen=True)
class ParticlePosteriors(Categoricals):
    """The beliefs of a `BlackBoxTask`: equally likely particles, and their cells as `values`."""

    particles: np.ndarray  # [H, particles, row]
    collapsed: np.ndarray  # [H] whether at some step no particle came near what was seen


# The types that are no longer written, by the type that they are read as and their stored name.
RETIRED_TYPES: dict[Any, dict[str, type]] = {
    Task: {"black-box": BlackBoxTask},
    Split: {"black-box": BlackBoxSplit},
    SampledTests: {"programs": Programs},
    Categoricals: {"black-box": ParticlePosteriors},
}
# Each unnamed type but "tabular" had a field that no other had.
_TELLING_FIELDS = {
    "bandwidth": "black-box",
    "particles": "black-box",
    "parameters": "continuous",
    "visible": "continuous",
    "has_success": "custom-tabular",
    "span": "programs",
}


def unnamed_type(group: Any) -> str:
    """Work out the type of a Zarr group that does not name it, from the fields that it has.

    Versions 1 and 2 named no type, and `Programs` was never named.
    """
    telling = group.get("simulator", group)
    for field, name in _TELLING_FIELDS.items():
        if field in telling.attrs or field in telling:
            return name
    return "tabular"


def predates(group: Any, field: Field) -> bool:
    """Say whether a Zarr group was written before this field was added, and so takes its default.

    A field that is added to a stored dataclass has a `default_factory`.
    """
    return field.default_factory is not MISSING and field.name not in group
