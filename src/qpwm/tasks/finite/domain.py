"""What a task's author writes: an environment, its structural tests and its belief target."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Protocol, SupportsFloat

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.episodes import Episodes
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.compiler import State, compile_split, compile_splits, compile_task
from qpwm.tasks.finite.tests import Heuristic
from qpwm.tasks.task import Splits, Task

_N_TESTS, _SHARED_WALKS = 100, 3


class FiniteEnv(Protocol):
    """A Gymnasium environment whose only randomness is its start state."""

    action_space: Any

    def start_states(self) -> Mapping[Hashable, float]:
        """Give each start state's probability."""

    def get_state(self) -> State:
        """Give the whole current state, as a hashable value."""

    def set_state(self, state: State) -> None:
        """Put the environment in a state that `get_state` or `start_states` gave."""

    def observe(self) -> np.ndarray:
        """Give the observation of the current state."""

    def render(self) -> Any: ...
    def step(self, action: int) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take an action as Gymnasium does, and report in `info["success"]` whether it won."""


@dataclass(frozen=True)
class StructuralTest:
    """A test of Definition 1: a probe changes the state, actions follow, and an outcome is read.

    The outcome is the first that `outcome` reports, from the probed state on. It reports None where
    there is nothing to see yet.
    """

    probe: Callable[[State], State]
    continuation: tuple[int, ...] | Heuristic
    outcome: Callable[[State], int | None]


@dataclass(frozen=True)
class SplitPrior:
    """What the reference policies believe on one evaluation split, and the memoryless bound."""

    prior: str  # the environment split whose start distribution the reference policies believe
    memoryless: float  # a proved bound on any memoryless policy's success under that prior


@dataclass(frozen=True)
class Domain:
    """The definition of a built-in finite task: its environment, splits, tests and experts."""

    make: Callable[[str], FiniteEnv]  # from a split's name; only "id" is ever trained on
    splits: Mapping[str, SplitPrior]
    horizon: int
    train_episodes: int
    validation_episodes: int
    tests: Sequence[StructuralTest]
    n_outcomes: int
    experts: Sequence[Callable[[State], Sequence[int]]]  # each lists its equally good actions
    belief_target: Callable[[State], tuple[float, ...]]  # what BD-S distils
    belief_head: str
    cued: Callable[[State], bool]  # whether an episode that starts here is shown the cue
    hidden: Callable[[State], tuple[float, ...]]  # the factors of which `shift` holds values out
    describe: Callable[[State], str]  # what an agent has to infer, in words
    features: str = "raw"
    outcome_values: Sequence[tuple[float, ...]] = ()  # for means; by default an outcome's number

    def compile_task(self) -> Task:
        """Walk the environment, and give the tables that training may know."""
        return compile_task(self)

    def compile_splits(self) -> Splits:
        """Walk the environment on each evaluation split, and give their tables."""
        return compile_splits(self)

    def narrate(self, split: str, episode: Episodes) -> Iterator[tuple[State, Mapping[str, float]]]:
        """For each step of one episode, yield the true state and the exact belief in words."""
        tables, states = compile_split(self, split)
        prior, prior_states = compile_split(self, self.splits[split].prior)
        graph, node = BeliefGraph(prior), BeliefGraph.BEFORE_START
        in_prior = prior.observation_numbers()
        seen = tables.observations[episode.histories.observations]
        for state, action, frame in zip(
            episode.states, episode.histories.actions, seen, strict=True
        ):
            if not tables.terminal[state]:  # the last belief of a running episode stays on show
                node = graph.update(node, action, in_prior[frame.tobytes()])
            belief: dict[str, float] = defaultdict(float)
            for believed, chance in graph.beliefs[node].items():
                belief[self.describe(prior_states[believed])] += chance
            yield states[state], belief


def cue_splits(trained_bound: float, overall_bound: float) -> dict[str, SplitPrior]:
    """Give the `id`, `shift` and `delay` splits of a task in which a cue must be remembered.

    The bounds are on a memoryless policy's success: over the hidden values of training, and over
    all hidden values.
    """
    return {
        "id": SplitPrior("id", trained_bound),
        "shift": SplitPrior("all", overall_bound),
        "delay": SplitPrior("delay", trained_bound),
    }


def random_walks(n_actions: int, lengths: range, count: int) -> list[tuple[int, ...]]:
    """Draw `count` distinct random action sequences, whose lengths cycle through `lengths`.

    They are the same in every run.
    """
    walks: list[tuple[int, ...]] = []
    for attempt in range(100 * count):
        steps = np.arange(lengths[len(walks) % len(lengths)])
        walk = tuple(int(u * n_actions) for u in uniform(stream(0, "walks"), attempt, steps))
        if walk not in walks:
            walks.append(walk)
        if len(walks) == count:
            return walks
    raise ValueError(f"there are not {count} distinct walks of lengths {list(lengths)}")


def standard_tests(
    probes: Sequence[Callable[[State], State]],
    heuristics: Sequence[Callable[[np.ndarray], int]],
    outcome: Callable[[State], int | None],
    n_actions: int,
) -> list[StructuralTest]:
    """Make a task's 100 structural tests from its probes and heuristics, as appendix B.1 does.

    Every probe is followed by the same three random walks and by each heuristic. Further walks are
    then dealt to the probes in turn.
    """
    n_dealt = _N_TESTS - len(probes) * (_SHARED_WALKS + len(heuristics))
    walks = random_walks(n_actions, lengths=range(3, 8), count=_SHARED_WALKS + n_dealt)
    shared: list[tuple[int, ...] | Heuristic] = [
        *walks[:_SHARED_WALKS],
        *(Heuristic(act, steps=5) for act in heuristics),
    ]
    pairs = [(probe, continuation) for probe in probes for continuation in shared]
    pairs += zip(cycle(probes), walks[_SHARED_WALKS:], strict=False)
    return [StructuralTest(probe, continuation, outcome) for probe, continuation in pairs]


def no_probe(state: State) -> State:
    """Leave the state as it is: the probe of a test that does not intervene."""
    return state
