"""What a task's author writes: an environment, its structural tests and its belief target."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, SupportsFloat

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.episodes import Episodes
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.compiler import State, compile_split, compile_splits, compile_task
from qpwm.tasks.finite.tests import Heuristic
from qpwm.tasks.task import Splits, Task


class FiniteEnv(Protocol):
    """A Gymnasium environment whose only randomness is its start state."""

    action_space: Any

    def start_states(self) -> Mapping[Hashable, float]: ...
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...
    def observe(self) -> np.ndarray: ...
    def render(self) -> Any: ...
    def step(self, action: int) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]: ...


@dataclass(frozen=True)
class StructuralTest:
    """Definition 1. The outcome is the first that `outcome` reports, from the probed state on."""

    probe: Callable[[State], State]
    continuation: tuple[int, ...] | Heuristic
    outcome: Callable[[State], int | None]


@dataclass(frozen=True)
class SplitPrior:
    prior: str  # the environment split whose start distribution the reference policies believe
    memoryless: float  # a proved bound on any memoryless policy's success under that prior


@dataclass(frozen=True)
class Domain:
    """A finite task."""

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
        return compile_task(self)

    def compile_splits(self) -> Splits:
        return compile_splits(self)

    def narrate(self, split: str, episode: Episodes) -> Iterator[tuple[State, Mapping[str, float]]]:
        tables, states = compile_split(self, split)
        prior, believed = compile_split(self, self.splits[split].prior)
        graph, node = BeliefGraph(prior), BeliefGraph.BEFORE_START
        in_prior = {frame.tobytes(): i for i, frame in enumerate(prior.observations)}
        seen = tables.observations[episode.histories.observations]
        for state, action, frame in zip(
            episode.states, episode.histories.actions, seen, strict=True
        ):
            if not tables.terminal[state]:  # the last belief of a running episode stays on show
                node = graph.update(node, action, in_prior[frame.tobytes()])
            belief: dict[str, float] = defaultdict(float)
            for one, chance in graph.beliefs[node].items():
                belief[self.describe(believed[one])] += chance
            yield states[state], belief


def cue_splits(trained: float, every: float) -> dict[str, SplitPrior]:
    """With the memoryless bound over the hidden values of training, and over every value."""
    priors = SplitPrior("id", trained), SplitPrior("all", every), SplitPrior("delay", trained)
    return dict(zip(("id", "shift", "delay"), priors, strict=True))


def random_walks(n_actions: int, lengths: range, count: int) -> list[tuple[int, ...]]:
    """Distinct action sequences that cycle through the lengths, the same in every run."""
    walks: list[tuple[int, ...]] = []
    for attempt in range(100 * count):
        steps = np.arange(lengths[len(walks) % len(lengths)])
        walk = tuple(int(u * n_actions) for u in uniform(stream(0, "walks"), attempt, steps))
        if walk not in walks:
            walks.append(walk)
        if len(walks) == count:
            return walks
    raise ValueError(f"there are not {count} distinct walks of lengths {list(lengths)}")


def dealt_tests(
    probes: Sequence[Callable[[State], State]],
    heuristics: Sequence[Callable[[np.ndarray], int]],
    outcome: Callable[[State], int | None],
    n_actions: int,
) -> list[StructuralTest]:
    """Appendix B.1: three walks and the heuristics for every probe, then walks dealt up to 100."""
    extra = 100 - len(probes) * (3 + len(heuristics))
    walks = random_walks(n_actions, lengths=range(3, 8), count=3 + extra)
    shared: list[tuple[int, ...] | Heuristic] = [*walks[:3], *(Heuristic(h, 5) for h in heuristics)]
    pairs = [(probe, continuation) for probe in probes for continuation in shared]
    pairs += [(probes[i % len(probes)], walk) for i, walk in enumerate(walks[3:])]
    return [StructuralTest(probe, continuation, outcome) for probe, continuation in pairs]
