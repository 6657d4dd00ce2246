"""Tasks with known equations. Their beliefs are exact, and their oracle is a Monte Carlo fit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpwm.errors import Inapplicable
from qpwm.tasks.continuous.beliefs import ParameterPosteriors, parameter_posteriors
from qpwm.tasks.continuous.oracle import monte_carlo_values
from qpwm.tasks.continuous.policies import OnObservations, SimulatorCem, controller
from qpwm.tasks.continuous.responses import build_returns
from qpwm.tasks.continuous.simulator import Continuous, ReturnTests
from qpwm.tasks.episodes import Episodes, PackedHistories, Policy
from qpwm.tasks.settings import OracleSettings, ReplaySettings, ResponseSettings
from qpwm.tasks.task import Progress, Search, Split, Splits, Task, Write
from qpwm.tasks.values import ActionValues, Valued


@dataclass(frozen=True)
class ContinuousTask(Task):
    """A task with known equations and one hidden parameter, such as CartPole."""

    simulator: Continuous
    tests: ReturnTests

    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> ParameterPosteriors:
        """Give each history's exact posterior over the hidden parameter. It refuses particles."""
        if particles:
            raise Inapplicable("The particle filter needs a finite task. Leave out --particles.")
        return parameter_posteriors(self.simulator, histories)

    def build_responses(
        self,
        posteriors: ParameterPosteriors,
        settings: ResponseSettings,
        key: int,
        write: Write,
        threads: int = 1,
    ) -> int:
        """Hand `write` each posterior's sampled returns, and return the steps simulated."""
        rollouts = settings.rollouts  # these responses have no exact form
        return build_returns(self.simulator, self.tests, posteriors, rollouts, key, write, threads)

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        """Estimate Q* after each history by a Monte Carlo fit, which needs the `settings`."""
        if settings is None:
            raise Inapplicable("This task has no exact oracle. Give the config's `oracle` section.")
        return monte_carlo_values(self.simulator, histories, settings, key)

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        """Refuse to list beliefs with their values, since this oracle does not converge."""
        raise Inapplicable("this task has no oracle that converges")

    def state_numbers(self, states: np.ndarray) -> np.ndarray:
        """Give the index of each true state's parameter, which is what posteriors range over."""
        return np.abs(self.simulator.hidden_values(states) - self.simulator.parameters).argmin(1)


@dataclass(frozen=True)
class ContinuousSplit(Split):
    """An evaluation split of a continuous task."""

    simulator: Continuous
    prior: Continuous

    def reference_policies(
        self, search: Search, replay: ReplaySettings, discount: float, key: int
    ) -> dict[str, Policy]:
        """Make the random policy, the planner on the true dynamics and the controller, by name."""
        planner = SimulatorCem(self.prior, self.prior_experts, search, replay, discount)
        return super().reference_policies(search, replay, discount, key) | {
            "simulator-cem": OnObservations(self.prior, planner),
            "optimal": OnObservations(self.prior, controller(self.prior, self.prior_experts)),
        }


@dataclass(frozen=True)
class ContinuousDomain:
    """The definition of a built-in continuous task: its environment, task and splits."""

    make: Callable[[str], Any]
    task: ContinuousTask
    splits: Mapping[str, ContinuousSplit]
    parameter_name: str

    def compile_task(self) -> Task:
        """Give the task that training may know, which needs no compiling."""
        return self.task

    def compile_splits(self) -> Splits:
        """Give the evaluation splits, which need no compiling."""
        return Splits(dict(self.splits))

    def narrate(self, split: str, episode: Episodes) -> Iterator[tuple[Any, Mapping[str, float]]]:
        """For each step of one episode, yield the true state and the exact belief in words."""
        prior, lengths = self.splits[split].prior, np.arange(len(episode.states)) + 1
        prefixes = episode.histories.prefixes(np.zeros_like(lengths), lengths)
        labels = [f"{self.parameter_name} {value:g}" for value in prior.parameters]
        for time, chances in enumerate(parameter_posteriors(prior, prefixes).probabilities):
            yield (*episode.states[time], time), dict(zip(labels, chances, strict=True))
