"""The one interface to a task. Its kinds are in `finite`, `continuous` and `sampled`.

A `Task` is all that training may know. `Splits` are for evaluation alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from qpwm.errors import Inapplicable
from qpwm.streams import stream
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, PackedHistories, Policy, ragged, random_play
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.settings import OracleSettings, ReplaySettings, ResponseSettings
from qpwm.tasks.simulator import Simulator
from qpwm.tasks.values import ActionValues, Valued

if TYPE_CHECKING:
    from qpwm.tasks.finite.simulator import Tabular

REACTIVE = -1  # in `Tests.actions`: ask the test's heuristic

Write = Callable[[slice, np.ndarray], None]  # takes the responses of some histories
Progress = Callable[[range], Iterable[int]]
# (plans [E, population, horizon] -> their returns, actions, episodes [E], time) -> actions [E]
Search = Callable[[Callable[[np.ndarray], np.ndarray], int, np.ndarray, int], np.ndarray]


class Tests(Protocol):
    """A task's T tests. Each applies a probe, takes at most L actions, and reports an outcome."""

    @property
    def actions(self) -> np.ndarray:
        """Each test's actions [T, L]."""

    @property
    def lengths(self) -> np.ndarray:
        """The number of steps in each test [T]."""

    @property
    def weights(self) -> np.ndarray:
        """Each test's weight [T] in the test distance. They sum to 1."""

    @property
    def outcome_values(self) -> np.ndarray | None:
        """What each outcome [K, D] is worth in a mean, or None if the outcome is a scalar."""

    @property
    def probed(self) -> np.ndarray:
        """Whether each test [T] starts with a probe other than the no-op."""

    @property
    def probe_numbers(self) -> np.ndarray:
        """The probe that each test [T] starts with, where 0 is the no-op."""


@dataclass(frozen=True)
class BeliefTarget:
    """The hidden variable whose posterior belief distillation (BD-S) learns to predict."""

    values: np.ndarray  # [V, D] the distinct values of the hidden variable
    of_state: np.ndarray  # each value that a posterior ranges over -> V
    head: str

    def marginals(self, posteriors: Categoricals) -> np.ndarray:
        """Turn posteriors over states into chances [H, V] of the hidden variable's values."""
        marginals = np.zeros((len(posteriors), len(self.values)))
        cells = np.c_[: len(posteriors)], self.of_state[posteriors.values]
        np.add.at(marginals, cells, posteriors.probabilities)
        return marginals


class FilterCheck(NamedTuple):
    """How many histories a particle filter got wrong, and in which way."""

    lost: int  # histories whose particles all miss
    note: str = ""
    too_sure: int = 0  # histories whose particles know more than they could


@dataclass(frozen=True)
class Task(ABC):
    """A simulator with its tests, which gives the beliefs, responses and values of histories."""

    simulator: Simulator
    tests: Tests
    experts: np.ndarray  # as the simulator's `expert_policy` reads them
    features: str  # how a model takes observations in: see models/features.py
    belief_target: BeliefTarget
    train_episodes: int
    validation_episodes: int

    always_exact: ClassVar[bool] = False  # its beliefs and responses, whatever the settings
    custom: ClassVar[bool] = False  # a user's task, and not one of the paper's

    @property
    def sees_rewards(self) -> bool:
        """Whether its tests are control tests, and not the paper's or ordinary ones."""
        return False

    @abstractmethod
    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> Categoricals:
        """Give each history's belief about the state, which is exact if `particles` is 0.

        `codes` are the VAE's for the frames of an image task, and give those frames a likelihood.
        """

    @abstractmethod
    def build_responses(
        self, posteriors: Any, settings: ResponseSettings, key: int, write: Write, threads: int = 1
    ) -> int:
        """Work out how each belief responds to the tests, and return the simulator steps taken.

        `posteriors` must come from this task. `write` is handed the responses in chunks.
        """

    @abstractmethod
    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        """Give Q* after each history, or this kind of task's best stand-in for it."""

    @abstractmethod
    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        """Give beliefs with their responses and action values, to look for what the tests miss.

        `histories` and `particles` are counts, for a kind of task that has to sample its beliefs.
        """

    def visited_beliefs(
        self, played: Episodes, responses: ResponseSettings, oracle: OracleSettings | None, key: int
    ) -> tuple[Valued, np.ndarray]:
        """Give the beliefs that these episodes visit, and the row of the belief at each step.

        With `oracle`, it takes only `oracle.states` steps, which are drawn at random.
        """
        episode, time = (part[~played.terminal] for part in ragged(played.histories.lengths))
        drawn = np.random.default_rng(stream(key, "visits")).permutation(len(time))
        drawn = drawn[: oracle.states] if oracle else drawn
        visited = played.histories.prefixes(episode[drawn], time[drawn] + 1)
        profiles = self.profiles(self.posteriors(visited), responses, stream(key, "responses"))
        # A regression is not to be trusted outside its data, so these get a separate fit.
        values = self.action_values(visited, oracle, stream(key, "oracle"))
        return Valued(profiles, values, "monte-carlo"), np.arange(len(visited))

    def check_filter(self, histories: PackedHistories, posteriors: Any) -> FilterCheck:
        """Count the histories that a particle filter got wrong in making these posteriors."""
        return FilterCheck(0)

    def check_reward(self, reward: float, key: int) -> None:
        """Refuse tests that miss a reward which a policy earned in the first episode of `key`."""
        return  # only tests that come from a search can

    def running(self, logs: PackedHistories, posteriors: Any) -> tuple[PackedHistories, Any]:
        """Cut off each log's last step if the filter could explain it only as the episode's end."""
        return logs, posteriors

    def unexplained(self, posteriors: Any) -> list[tuple[int, int, bool]]:
        """List each history that the filter lost, the step, and if matches had to be exact."""
        return []

    def tables(self, purpose: str) -> "Tabular":
        """Give a finite task's tables. Any other task refuses, and names the `purpose`."""
        raise Inapplicable(f"{purpose} needs a finite task.")

    def state_numbers(self, states: np.ndarray) -> np.ndarray:
        """Turn the simulator's true states into the values that posteriors range over."""
        return states

    def step_seconds(self) -> float:
        """Measure the seconds per step of a simulator in plain Python. A compiled one gives 0."""
        return 0

    @property
    def steps_per_rollout(self) -> int:
        """The most simulator steps that one history takes for each of `responses.rollouts`."""
        return int(self.tests.lengths.sum())

    def profile_layout(self, settings: ResponseSettings) -> tuple[tuple[int, int], type]:
        """Give the shape and type of one history's responses."""
        if self.tests.outcome_values is None:
            return (len(self.tests.weights), settings.rollouts), np.uint16
        return (len(self.tests.weights), len(self.tests.outcome_values) + 1), np.float32

    def profiles(
        self,
        posteriors: Categoricals,
        settings: ResponseSettings,
        key: int,
        built: Callable[[int], Any] = int,
    ) -> Profiles:
        """Build these beliefs' response profiles in memory. `built` is told each chunk's size."""
        shape, dtype = self.profile_layout(settings)
        responses: np.ndarray = np.empty((len(posteriors), *shape), dtype)

        def write(rows: slice, chunk: np.ndarray) -> None:
            """Put one chunk of responses in its place, and report it."""
            responses[rows] = chunk
            built(len(chunk))

        self.build_responses(posteriors, settings, key, write)
        return Profiles(responses, self.tests.weights, settings.smoothing)


@dataclass(frozen=True)
class Split:
    """One evaluation split, and the prior under which its reference policies act."""

    simulator: Simulator
    prior: Simulator
    prior_experts: np.ndarray
    prior_targets: np.ndarray  # [S or V, D] what BD-S would distil, for the isolation audit
    memoryless: float | None  # a bound on such a policy's success; None if none is proved

    def reference_policies(
        self, search: Search, replay: ReplaySettings, discount: float, key: int
    ) -> dict[str, Policy]:
        """Make the policies that models are compared with, by name, for one call of `play` each.

        None of them sees the true state.
        """
        return {"random": random_play(self.prior, stream(key, "random"))}


@dataclass(frozen=True)
class Splits:
    """A task's evaluation splits, by name."""

    splits: dict[str, Split]


class Definition(Protocol):
    """What the author of a built-in task writes: a `Domain` or a `ContinuousDomain`."""

    @property
    def make(self) -> Callable[[str], Any]:
        """The function that makes a split's Gymnasium environment from the split's name."""

    def compile_task(self) -> Task:
        """Build all that training may know: the training simulator, the tests and the experts."""

    def compile_splits(self) -> Splits:
        """Build the simulators that models are evaluated on."""

    def narrate(self, split: str, episode: Episodes) -> Iterator[tuple[Any, Mapping[str, float]]]:
        """Yield, for each step of one episode, the environment's state and the belief in words."""
