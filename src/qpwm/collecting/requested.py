"""The task that `collect` was given: made, copied and compiled, each on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium import Env

from qpwm.collecting.forks.crew import Crew
from qpwm.collecting.forks.player import Player
from qpwm.envs import ENVS, environment_id, load_domain
from qpwm.errors import QpwmError
from qpwm.parsing import known_spelling
from qpwm.plugins import check_source, is_id, is_pomdp
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.finite.pomdp import number_of
from qpwm.tasks.gym.environment import Environment
from qpwm.tasks.gym.replay_policy import Conventions
from qpwm.tasks.gym.sources import environment_maker, lent, make_environment, shown_name
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.simulator import DEFAULT_HORIZON, Stages, quietly
from qpwm.tasks.task import Task


@contextmanager
def source_of(task: Any) -> Iterator[str]:
    """Give the source that names a user's task within the block, and refuse what is no task."""
    if isinstance(task, str | PathLike):
        yield fspath(task)
        return
    if not callable(task) and not hasattr(task, "unwrapped"):
        raise QpwmError(
            "task must be a name, an id, a path, a Gymnasium environment or what makes one, "
            f"not a {type(task).__name__}."
        )
    if hasattr(task, "num_envs"):
        raise QpwmError("task is a vector of environments. Give one of them, or its id.")
    with lent(task) as source:
        yield source


@dataclass
class RequestedTask:
    """A task's source, with the options that say how to read it."""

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
        """Its name with no folder, since an export may be passed on."""
        return shown_name(self.source) if is_id(self.source) else Path(self.source).name

    @property
    def is_tables(self) -> bool:
        """Whether it is built in or a .pomdp file, and so needs no environment to be played."""
        return self.source in ENVS or is_pomdp(self.source)

    def _check_spelling(self) -> None:
        """Refuse a built-in name that is misspelt, before Gymnasium takes it for an id."""
        if is_id(self.source) and (meant := known_spelling(self.source, ENVS)) in ENVS:
            raise QpwmError(f"There is no task '{self.source}'. Did you mean '{meant}'?")

    @cached_property
    def player(self) -> Player:
        """The real environment, to play and to fork."""
        return Player(shown_name(self.source), self.make())

    def make(self) -> Env:
        """Make the real environment. One that the user made is the same every time."""
        if self.source in ENVS:
            return make_environment(environment_id(self.source), {})
        self._check_spelling()
        return make_environment(self.source, self.arguments)

    @cached_property
    def crew(self) -> Crew:
        """The player, with a way to make others like it."""
        return Crew(self.player, environment_maker(self.source, self.arguments))

    @cached_property
    def env(self) -> Environment | None:
        """Our copy of the environment, whose states beliefs are made of."""
        if self.is_tables:
            return None
        self._check_spelling()
        return Environment(self.source, self.arguments)

    @cached_property
    def task(self) -> Task:
        """The task with its tests, checked and compiled."""
        if self.source in ENVS:
            return load_domain(self.source).compile_task()
        # Where nothing has to be kept for long, longer histories would only take longer.
        horizon = self.horizon or (DEFAULT_HORIZON if self.env and self.env.reach else None)
        # The environment is made already, so its arguments need not be written down as JSON.
        settings = TaskSettings(
            self.source, horizon=horizon, tests=self.tests, bandwidth=self.bandwidth
        )
        compiled = compile_custom(settings, self.env, self.stages)
        self.warnings += compiled.warnings
        return compiled.task

    @property
    def action_size(self) -> int:
        """The entries of an action vector; 0 if the actions are choices."""
        if self.is_tables:
            return self.task.simulator.action_bounds.shape[1]
        return self.player.actions.bounds.shape[1]

    @property
    def conventions(self) -> Conventions:
        """How its observations and actions are turned into ours, and back."""
        if not self.is_tables:
            # Once there is a copy it has met the task's texts, which a policy must be shown.
            return Conventions.of_environment(vars(self).get("env") or self.player)
        return self._table_conventions

    @cached_property
    def _table_conventions(self) -> Conventions:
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
