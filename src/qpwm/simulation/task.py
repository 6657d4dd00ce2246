"""A compiled domain. `Task` is all that training may know; `World`s are for evaluation alone."""

from dataclasses import dataclass

import numpy as np

from qpwm.simulation.tables import Categoricals, Tables

UNSEEN = -1  # in `TestFamily.outcomes`: this state reveals nothing
REACTIVE = -1  # in `TestFamily.actions`: ask the test's heuristic


@dataclass(frozen=True)
class TestFamily:
    probes: np.ndarray  # [T, S] the state that the probe leaves
    outcomes: np.ndarray  # [T, S]
    actions: np.ndarray  # [T, L]
    heuristics: np.ndarray  # [T, O]
    lengths: np.ndarray  # [T]
    weights: np.ndarray  # [T], summing to 1
    n_outcomes: int


@dataclass(frozen=True)
class BeliefTarget:
    values: np.ndarray  # [V, D] the distinct values of the hidden variable
    of_state: np.ndarray  # [S] -> V
    head: str

    def marginals(self, posteriors: Categoricals) -> np.ndarray:
        """Each posterior over the values alone: [H, V]."""
        return posteriors.expect(np.eye(len(self.values))[self.of_state])


@dataclass(frozen=True)
class Task:
    tables: Tables
    tests: TestFamily
    experts: np.ndarray  # [experts, S, A]
    belief_target: BeliefTarget
    train_episodes: int
    validation_episodes: int


@dataclass(frozen=True)
class World:
    """One evaluation split, and the prior under which its yardsticks act."""

    tables: Tables
    cued: np.ndarray  # [S]
    prior: Tables
    prior_experts: np.ndarray  # [experts, S of the prior, A]
    memoryless: float


@dataclass(frozen=True)
class Worlds:
    splits: dict[str, World]
