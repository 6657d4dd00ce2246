"""The one interface to a task. Its kinds are in `tabular`, `continuous`, `sampled`, `black_box`.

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
    @property
    def actions(self) -> np.ndarray:
        """[T, L]"""

    @property
    def lengths(self) -> np.ndarray: ...

    @property
    def weights(self) -> np.ndarray:
        """[T], summing to 1."""

    @property
    def outcome_values(self) -> np.ndarray | None:
        """[K, D]: what each outcome is worth in a mean. None if the outcome is a scalar."""

    @property
    def probed(self) -> np.ndarray:
        """[T]: false where the probe is the no-op."""

    @property
    def probe_numbers(self) -> np.ndarray: ...


@dataclass(frozen=True)
class BeliefTarget:
    values: np.ndarray  # [V, D] the distinct values of the hidden variable
    of_state: np.ndarray  # each value that a posterior ranges over -> V
    head: str

    def marginals(self, posteriors: Categoricals) -> np.ndarray:
        """Each posterior over the values alone: [H, V]."""
        marginals = np.zeros((len(posteriors), len(self.values)))
        cells = np.c_[: len(posteriors)], self.of_state[posteriors.values]
        np.add.at(marginals, cells, posteriors.probabilities)
        return marginals


class FilterCheck(NamedTuple):
    lost: int  # histories whose particles all miss
    note: str = ""
    too_sure: int = 0  # histories whose particles know more than they could


@dataclass(frozen=True)
class Task(ABC):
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
        """Whether it has our control tests, and not the paper's or ordinary ones."""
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
        """Each history's belief: exact with no particles. `codes` give frames a likelihood."""

    @abstractmethod
    def build_responses(
        self, posteriors: Any, settings: ResponseSettings, key: int, write: Write, threads: int = 1
    ) -> int:
        """Hand `write` the responses of its own `posteriors` in chunks; return the steps taken."""

    @abstractmethod
    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        """The oracle: Q* after each history, or this kind's best stand-in for it."""

    @abstractmethod
    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        """Beliefs to search for misses. The two counts are for a kind that has to sample them."""

    def visited_beliefs(
        self, played: Episodes, responses: ResponseSettings, oracle: OracleSettings | None, key: int
    ) -> tuple[Valued, np.ndarray]:
        """Beliefs, and the one at each of these episodes' steps, or at `oracle.states` of them."""
        episode, time = (part[~played.terminal] for part in ragged(played.histories.lengths))
        drawn = np.random.default_rng(stream(key, "visits")).permutation(len(time))
        drawn = drawn[: oracle.states] if oracle else drawn
        visited = played.histories.prefixes(episode[drawn], time[drawn] + 1)
        profiles = self.profiles(self.posteriors(visited), responses, stream(key, "responses"))
        # A regression is not to be trusted outside its data, so these get a fit of their own.
        values = self.action_values(visited, oracle, stream(key, "oracle"))
        return Valued(profiles, values, "monte-carlo"), np.arange(len(visited))

    def check_filter(self, histories: PackedHistories, posteriors: Any) -> FilterCheck:
        """Of posteriors that came from particles."""
        return FilterCheck(0)

    def check_reward(self, reward: float, key: int) -> None:
        """Refuse tests that miss a reward which a policy earned, in the first episode of a key."""
        return  # only tests that come from a search can

    def running(self, logs: PackedHistories, posteriors: Any) -> tuple[PackedHistories, Any]:
        """Without any last step that the filter could explain only as an episode's end."""
        return logs, posteriors

    def unexplained(self, posteriors: Any) -> list[tuple[int, int, bool]]:
        """Each lost history, the step, and whether a particle had to match that step exactly."""
        return []

    def tables(self, purpose: str) -> "Tabular":
        """For what has to visit every state."""
        raise Inapplicable(f"{purpose} needs a finite task.")

    def state_numbers(self, states: np.ndarray) -> np.ndarray:
        """True states, as the values that posteriors range over."""
        return states

    def step_seconds(self) -> float:
        """Of a simulator that runs in plain Python; 0 for a compiled one."""
        return 0

    @property
    def steps_per_rollout(self) -> int:
        """At most, for each of `responses.rollouts` and each history."""
        return int(self.tests.lengths.sum())

    def profile_layout(self, settings: ResponseSettings) -> tuple[tuple[int, int], type]:
        """The shape and type of one history's responses."""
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
        """The whole build, in memory. `built` is told how many histories each chunk had."""
        shape, dtype = self.profile_layout(settings)
        responses: np.ndarray = np.empty((len(posteriors), *shape), dtype)

        def write(rows: slice, chunk: np.ndarray) -> None:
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
        """Fresh ones, for one call of `play` each. None of them sees the true state."""
        return {"random": random_play(self.prior, stream(key, "random"))}


@dataclass(frozen=True)
class Splits:
    splits: dict[str, Split]


class Definition(Protocol):
    """What the author of a built-in task writes: a `Domain` or a `ContinuousDomain`."""

    @property
    def make(self) -> Callable[[str], Any]:
        """A split's name -> its Gymnasium environment."""

    def compile_task(self) -> Task: ...

    def compile_splits(self) -> Splits: ...

    def narrate(self, split: str, episode: Episodes) -> Iterator[tuple[Any, Mapping[str, float]]]:
        """For each step of one episode: the environment's state, and the belief in words."""
