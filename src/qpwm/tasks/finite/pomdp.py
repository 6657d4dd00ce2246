"""A POMDP as sparse matrices, and Bayes' rule on many beliefs at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from qpwm.errors import QpwmError
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories, ragged
from qpwm.tasks.finite.simulator import CustomTabular, Tabular


class Branches(NamedTuple):
    """One entry for each belief and each observation that can follow it."""

    parents: np.ndarray
    observations: np.ndarray
    chances: np.ndarray
    beliefs: csr_array


@dataclass(frozen=True)
class Pomdp:
    """Its counts, its names, `discount` and `belief` are public."""

    states: Sequence[str]
    actions: Sequence[str]
    observations: Sequence[str]
    discount: float
    start: csr_array  # [1, S]
    transitions: Sequence[csr_array]  # [S, S] for each action
    emissions: Sequence[csr_array]  # [S, O] for each action, from the state that it led to
    rewards: np.ndarray  # [S, A] expected

    @classmethod
    def of(cls, tables: CustomTabular) -> "Pomdp":
        """Terminal states emit nothing, so every belief is that of a running episode."""
        n_states, n_actions = tables.reward.shape
        running = diags_array(1.0 - tables.terminal)
        emission = csr_array(running @ as_matrix(tables.emission, len(tables.observations)))
        emission.eliminate_zeros()
        return cls(
            [str(state) for state in range(n_states)],
            tables.action_names,
            tables.observation_names,
            tables.discount,
            as_matrix(tables.start, n_states),
            transitions_of(tables),
            [emission] * n_actions,
            tables.reward,
        )

    def __repr__(self) -> str:
        counts = f"{self.n_states:,} states, {self.n_actions:,} actions"
        return f"POMDP of {counts} and {self.n_observations:,} observations"

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def n_observations(self) -> int:
        return len(self.observations)

    def belief(
        self, actions: Sequence[int | str] = (), observations: Sequence[int | str] = ()
    ) -> np.ndarray:
        """Each state's chance after these actions, each with the observation that followed it."""
        if isinstance(actions, str) or isinstance(observations, str):
            raise QpwmError("Give lists of actions and observations, even if each has one entry.")
        if len(actions) != len(observations):
            raise QpwmError(
                f"{len(actions)} actions need as many observations, not {len(observations)}."
            )
        belief = self.start
        for step, (a, o) in enumerate(zip(actions, observations, strict=True), 1):
            action, seen = number_of(a, self.actions), number_of(o, self.observations)
            belief = self.given(belief @ self.transitions[action], action, np.array([seen]))
            if not belief.nnz:
                raise QpwmError(
                    f"Observation {o!r} cannot follow action {a!r} at step {step} of this history."
                )
        return belief.toarray()[0]

    def given(self, predicted: csr_array, action: int, observations: np.ndarray) -> csr_array:
        """Each row conditioned on its own observation; empty if that was impossible."""
        likelihoods = csr_array(self.emissions[action].T)[observations]
        return _normalised(csr_array(predicted.multiply(likelihoods)))[1]

    def update(self, beliefs: csr_array, actions: np.ndarray, seen: np.ndarray) -> csr_array:
        """Each belief after its own action and observation."""
        rows = [np.flatnonzero(actions == action) for action in range(self.n_actions)]
        parts = [
            self.given(beliefs[own] @ self.transitions[action], action, seen[own])
            for action, own in enumerate(rows)
            if len(own)
        ]
        return vstack(parts, "csr")[np.argsort(np.concatenate(rows))]

    def filtered(self, histories: PackedHistories) -> csr_array:
        """The belief after each history of tables, all in step."""
        order, ended = np.argsort(-histories.lengths, kind="stable"), []
        starts, lengths = histories.offsets[order], histories.lengths[order]
        beliefs = self.given(self.start[0 * order], 0, histories.observations[starts])
        for time in range(1, lengths[0]):
            steps = starts[lengths > time] + time
            ended.append(beliefs[np.arange(len(steps), beliefs.shape[0])])
            seen = histories.actions[steps], histories.observations[steps]
            beliefs = self.update(beliefs[: len(steps)], *seen)
        return vstack([beliefs, *reversed(ended)], "csr")[np.argsort(order)]

    def split(self, predicted: csr_array, action: int) -> Branches:
        """Each row conditioned on every observation that it allows."""
        entries = predicted.tocoo()
        joint = self.emissions[action][entries.col].tocoo()
        events = entries.row[joint.row].astype(np.int64) * self.n_observations + joint.col
        events, branch = np.unique(events, return_inverse=True)
        weights = entries.data[joint.row] * joint.data, (branch, entries.col[joint.row])
        chances, beliefs = _normalised(csr_array(weights, (len(events), self.n_states)))
        kept = np.flatnonzero(chances)
        return Branches(*np.divmod(events[kept], self.n_observations), chances[kept], beliefs[kept])

    def branches(self, beliefs: csr_array, action: int) -> Branches:
        return self.split(beliefs @ self.transitions[action], action)


def transitions_of(tables: Tabular) -> list[csr_array]:
    """[S, S] for each action."""
    moves = as_matrix(tables.transition, tables.n_states)
    return [moves[action :: tables.n_actions] for action in range(tables.n_actions)]


def as_matrix(rows: Categoricals, n_columns: int) -> csr_array:
    row, entry = np.nonzero(rows.probabilities)
    entries = rows.probabilities[row, entry], (row, rows.values[row, entry])
    return csr_array(entries, shape=(len(rows), n_columns))


def as_categoricals(matrix: csr_array) -> Categoricals:
    widths = np.diff(matrix.indptr)
    shape, at = (len(widths), widths.max()), ragged(widths)
    values, probabilities = np.zeros(shape, np.int32), np.zeros(shape)
    values[at], probabilities[at] = matrix.indices, matrix.data
    return Categoricals(values, probabilities)


def _normalised(weights: csr_array) -> tuple[np.ndarray, csr_array]:
    weights.eliminate_zeros()
    weights.sort_indices()
    totals = weights.sum(axis=1)
    weights.data /= np.repeat(totals, np.diff(weights.indptr))
    return totals, weights


def number_of(one: int | str, names: Sequence[str]) -> int:
    if isinstance(one, str) and one in names:
        return names.index(one)
    if isinstance(one, Integral) and 0 <= int(one) < len(names):
        return int(one)
    shown = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    raise QpwmError(f"{one!r} is no number from 0 to {len(names) - 1}, and none of: {shown}.")
