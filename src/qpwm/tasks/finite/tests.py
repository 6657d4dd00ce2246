"""The two families of tests on tables, and each state's exact response to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.task import REACTIVE
from qpwm.tasks.walks import Walks

UNSEEN = -1  # in `TestFamily.outcomes`: this state reveals nothing
N_OUTCOMES = 16  # of `CodedWalks`


@dataclass(frozen=True)
class Heuristic:
    """A test's continuation that chooses each of its actions from the current observation alone."""

    act: Callable[[np.ndarray], int]
    steps: int


@dataclass(frozen=True)
class TestFamily:
    """A built-in task's structural tests, as tables over its states and observations."""

    probes: np.ndarray  # [T, S] the state that the probe leaves
    outcomes: np.ndarray  # [T, S] the outcome that the state reveals, or UNSEEN
    actions: np.ndarray  # [T, L]; REACTIVE asks the heuristic
    heuristics: np.ndarray  # [T, O] the heuristic's action after each observation
    lengths: np.ndarray  # [T]
    weights: np.ndarray  # [T], summing to 1
    outcome_values: np.ndarray  # [K, D] what each outcome is worth in a mean

    @property
    def n_outcomes(self) -> int:
        return len(self.outcome_values)

    @property
    def probed(self) -> np.ndarray:
        """Flags [T] for the tests whose probe changes any state."""
        return (self.probes != np.arange(self.probes.shape[1])).any(1)

    @property
    def probe_numbers(self) -> np.ndarray:
        """A number [T] for each test's probe, equal for tests that have the same one."""
        return np.unique(self.probes, axis=0, return_inverse=True)[1]

    def state_responses(self, tables: Tabular) -> Iterator[np.ndarray]:
        """Yield each test's exact outcome chances from each state, as [S, K + 1].

        The last column is "nothing seen".
        """
        return (self._response(tables, t) for t in range(len(self.lengths)))

    def _response(self, tables: Tabular, test: int) -> np.ndarray:
        """Compute one test's outcome chances [S, K + 1], backwards from its last action."""
        outcomes = self.outcomes[test]
        stops = (outcomes != UNSEEN) | tables.terminal
        columns = np.where(outcomes == UNSEEN, self.n_outcomes, outcomes)
        at_stop = np.eye(self.n_outcomes + 1)[columns]
        heuristic_policy = tables.emission.expect(np.eye(tables.n_actions)[self.heuristics[test]])

        response = at_stop
        for action in self.actions[test, : self.lengths[test]][::-1]:
            following = tables.after_step(response)
            if action == REACTIVE:
                response = np.einsum("sa,sak->sk", heuristic_policy, following)
            else:
                response = following[:, action]
            response = np.where(stops[:, None], at_stop, response)
        return response[self.probes[test]]


@dataclass(frozen=True)
class CodedWalks(Walks):
    """Ordinary tests on tables, each of which takes fixed actions and hashes what is observed.

    The outcome is the sum of the observations' codes, modulo N_OUTCOMES. That tells all sequences
    of observations apart if there are few enough.
    """

    codes: np.ndarray  # [T, L, O + 1]; the last is for each step after an episode's end
    probes: np.ndarray  # [probes, S] the state that each probe leaves
    outcome_values: ClassVar[np.ndarray | None] = np.arange(N_OUTCOMES, dtype=np.float32)[:, None]
    see_rewards: ClassVar[bool] = False

    def take(self, tests: list[int]) -> Self:
        """Keep only the tests with these numbers, and weigh them equally."""
        names = "probe_numbers", "actions", "lengths", "codes"
        kept = {name: getattr(self, name)[tests] for name in names}
        return replace(self, **kept, weights=np.full(len(tests), 1 / len(tests)))

    def and_plans(self, chances: np.ndarray, weights: np.ndarray) -> "PlannedWalks":
        """Append tests whose outcome is 0 or 1, given by their chances [P, S] of a 1.

        `weights` cover the old tests and the new ones.
        """
        more = len(chances)
        return PlannedWalks(
            np.pad(self.probe_numbers, (0, more)),
            np.pad(self.actions, [(0, more), (0, 0)]),
            np.pad(self.lengths, (0, more), constant_values=1),
            weights,
            self.codes,
            self.probes,
            chances,
        )

    def state_responses(self, tables: Tabular) -> Iterator[np.ndarray]:
        """Yield each test's exact outcome chances from each state, as [S, K + 1].

        The last column, "nothing seen", is 0.
        """
        transitions, emission = tables.transitions_by_action(), tables.emission_matrix()
        one_hot = np.eye(N_OUTCOMES)
        for t, length in enumerate(self.lengths[: len(self.codes)]):
            later = np.tile(one_hot[0], (tables.n_states, 1))  # the sum of the codes still to come
            for step in reversed(range(length)):
                *codes, after_end = self.codes[t, step].tolist()  # numpy 2.1 misrolls by a uint8
                chances = emission @ one_hot[codes]
                on_arrival = sum(chances[:, [k]] * np.roll(later, k, axis=1) for k in set(codes))
                running = transitions[self.actions[t, step]] @ on_arrival
                ended = np.roll(later, after_end, axis=1)
                later = np.where(tables.terminal[:, None], ended, running)
            yield np.pad(later[self.probes[self.probe_numbers[t]]], ((0, 0), (0, 1)))


@dataclass(frozen=True)
class PlannedWalks(CodedWalks):
    """Ordinary tests, followed by P tests of `choices.py` or `plans.py` whose outcome is 0 or 1."""

    chances: np.ndarray  # [P, S] of a 1
    see_rewards = True

    def state_responses(self, tables: Tabular) -> Iterator[np.ndarray]:
        """Yield each test's exact outcome chances [S, K + 1]: the ordinary ones, then the rest."""
        yield from super().state_responses(tables)
        for chance in self.chances:
            yield np.pad(np.column_stack([1 - chance, chance]), ((0, 0), (0, N_OUTCOMES - 1)))


def coded(tests: Walks, probes: np.ndarray, n_observations: int) -> CodedWalks:
    """Turn action sequences into tests on tables, by giving each observation a code at each step.

    The codes are the digits of a number if all of a test's sequences of observations fit in
    N_OUTCOMES, and random otherwise. `probes` [probes, S] holds the state that each probe leaves.
    """
    (n_tests, longest), symbols = tests.actions.shape, n_observations + 1
    codes = np.empty((n_tests, longest, symbols), np.uint8)
    for t, length in enumerate(tests.lengths.tolist()):
        codes[t] = N_OUTCOMES * uniform(stream(0, "codes"), t, *np.ogrid[:longest, :symbols])
        if symbols**length <= N_OUTCOMES:
            codes[t, :length] = np.outer(symbols ** np.arange(length), np.arange(symbols))
    return CodedWalks(**vars(tests), codes=codes, probes=probes)


def padded_actions(sequences: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Pack action sequences into one array [T, L], padded with zeros, and give their lengths."""
    lengths = np.array([len(sequence) for sequence in sequences], np.int32)
    actions = np.zeros((len(sequences), lengths.max()), np.int32)
    for row, sequence in zip(actions, sequences, strict=True):
        row[: len(sequence)] = sequence
    return actions, lengths
