"""What only earlier versions of a format hold."""

from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from qpwm.errors import QpwmError

_REPORTS = 8  # tests that each program answered


@dataclass(frozen=True)
class Programs:
    """The tests of a task that is not finite, up to version 4 of `task`. They cannot be run."""

    programs: np.ndarray  # [J, L] or, for action vectors, [J, L, D]
    probes: np.ndarray  # [J]; 0 is the no-op
    low: np.ndarray  # [J, 8] the report whose chance is 0
    span: np.ndarray  # [J, 8]
    weights: np.ndarray  # [T], which is J x 8

    outcome_values: ClassVar[np.ndarray] = np.array([[0], [1]], np.float32)

    @property
    def actions(self) -> np.ndarray:
        """In place of each test's actions, the number of its program."""
        return np.repeat(np.c_[: len(self.programs)], _REPORTS, 0)

    @property
    def probe_numbers(self) -> np.ndarray:
        return np.repeat(self.probes, _REPORTS)

    @property
    def probed(self) -> np.ndarray:
        return self.probe_numbers > 0

    def responses(self, *_: Any) -> NoReturn:
        raise QpwmError(
            "This task was compiled by an earlier qpwm, whose tests could mistake a clock for "
            "memory. Compile it again with --forcerun compile, or use a new results folder."
        )
