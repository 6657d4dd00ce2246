"""The task that `collect` was given, compiled on first use."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qpwm.envs import ENVS, load_domain
from qpwm.errors import QpwmError
from qpwm.parsing import known_spelling
from qpwm.plugins import check_source, is_id, is_pomdp
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.finite.pomdp import number_of
from qpwm.tasks.gym.environment import Environment
from qpwm.tasks.gym.replay_policy import Conventions
from qpwm.tasks.gym.sources import shown_name
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.simulator import DEFAULT_HORIZON, Stages, quietly
from qpwm.tasks.task import Task


@dataclass
class Subject:
    source: str
    arguments: dict[str, Any]
    horizon: int | None
    tests: Literal["control", "ordinary"]
    bandwidth: float = TaskSettings.bandwidth
    stages: Stages = quietly
    warnings: list[str] = field(default_factory=list)  # from compiling it

    def __post_init__(self) -> None:
        if self.source not in ENVS and not is_id(self.source):
            check_source(self.source)
        if self.source in ENVS and (self.arguments or self.horizon or self.tests != "control"):
            raise QpwmError(f"{self.source} has its own horizon and tests, and takes no arguments.")
        if self.arguments and is_pomdp(self.source):
            raise QpwmError("arguments are for an environment, not a .pomdp file.")

    @property
    def name(self) -> str:
        """With no folder, since an export may be passed on."""
        return shown_name(self.source) if is_id(self.source) else Path(self.source).name

    @cached_property
    def env(self) -> Environment | None:
        if self.source in ENVS or is_pomdp(self.source):
            return None
        if is_id(self.source) and (meant := known_spelling(self.source, ENVS)) in ENVS:
            raise QpwmError(f"There is no task '{self.source}'. Did you mean '{meant}'?")
        return Environment(self.source, self.arguments)

    @cached_property
    def task(self) -> Task:
        if self.source in ENVS:
            return load_domain(self.source).compile_task()
        # Where nothing has to be kept for long, longer histories would only take longer.
        horizon = self.horizon or (DEFAULT_HORIZON if self.env and self.env.reach else None)
        # The environment is made already, so its arguments need not be written down as JSON.
        settings = TaskSettings(
            self.source, horizon=horizon, tests=self.tests, bandwidth=self.bandwidth
        )
        if self.tests == "ordinary":
            settings = replace(settings, arguments=self.arguments)
        compiled = compile_custom(settings, self.env, self.stages)
        self.warnings += compiled.warnings
        return compiled.task

    @cached_property
    def conventions(self) -> Conventions:
        if self.env:
            return Conventions.of_environment(self.env)
        if self.source not in ENVS:
            return Conventions.of_file(self.source)
        bank, choices = self.task.simulator.observations, range(self.task.simulator.n_actions)

        def flat(seen: Any) -> np.ndarray:
            if np.shape(seen) != bank.shape[1:]:
                raise QpwmError(f"{self.source} has observations of shape {bank.shape[1:]}.")
            return np.asarray(seen, bank.dtype)

        return Conventions(
            np.copy, flat, partial(number_of, names=list(map(str, choices))), choices
        )
