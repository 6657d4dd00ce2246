"""A compiled domain. `Task` is all that training may know; `World`s are for evaluation alone."""

from dataclasses import dataclass

import numpy as np

from qpwm.simulation.live import Live
from qpwm.simulation.sequences import CodedWalks, Walks
from qpwm.simulation.systems import ReturnTests, System
from qpwm.simulation.tables import Categoricals, OwnTables, Tables

UNSEEN = -1  # in `TestFamily.outcomes`: this state reveals nothing
REACTIVE = -1  # in `TestFamily.actions`: ask the test's heuristic

AnySimulator = OwnTables | Tables | System | Live  # a store takes the first whose fields it has


@dataclass(frozen=True)
class TestFamily:
    probes: np.ndarray  # [T, S] the state that the probe leaves
    outcomes: np.ndarray  # [T, S]
    actions: np.ndarray  # [T, L]
    heuristics: np.ndarray  # [T, O]
    lengths: np.ndarray  # [T]
    weights: np.ndarray  # [T], summing to 1
    outcome_values: np.ndarray  # [K, D] what each outcome is worth in a mean

    @property
    def n_outcomes(self) -> int:
        return len(self.outcome_values)

    @property
    def probed(self) -> np.ndarray:
        """[T]: false where the probe is the no-op."""
        return (self.probes != np.arange(self.probes.shape[1])).any(1)

    @property
    def probe_numbers(self) -> np.ndarray:
        return np.unique(self.probes, axis=0, return_inverse=True)[1]


@dataclass(frozen=True)
class BeliefTarget:
    values: np.ndarray  # [V, D] the distinct values of the hidden variable
    of_state: np.ndarray  # each state of tables, or parameter of a system -> V
    head: str

    def marginals(self, posteriors: Categoricals) -> np.ndarray:
        """Each posterior over the values alone: [H, V]."""
        marginals = np.zeros((len(posteriors), len(self.values)))
        cells = np.c_[: len(posteriors)], self.of_state[posteriors.values]
        np.add.at(marginals, cells, posteriors.probabilities)
        return marginals


@dataclass(frozen=True)
class Task:
    simulator: AnySimulator
    tests: TestFamily | ReturnTests | CodedWalks | Walks
    experts: np.ndarray  # as the simulator's `advice` reads them
    features: str  # how a model takes observations in: see models/features.py
    belief_target: BeliefTarget
    train_episodes: int
    validation_episodes: int


@dataclass(frozen=True)
class World:
    """One evaluation split, and the prior under which its yardsticks act."""

    simulator: AnySimulator
    prior: AnySimulator
    prior_experts: np.ndarray
    prior_targets: np.ndarray  # [S or V, D] what BD-S would distil, for the isolation audit
    memoryless: float | None  # None for a user's task


@dataclass(frozen=True)
class Worlds:
    splits: dict[str, World]
