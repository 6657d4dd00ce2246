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
from qpwm.tasks.finite.simulator import CustomTabular, as_matrix


class Branches(NamedTuple):
    """The posteriors that can follow some beliefs: one for each belief and possible observation."""

    parents: np.ndarray  # [n] the row of the belief that it follows, in rising order
    observations: np.ndarray  # [n]
    chances: np.ndarray  # [n] of that observation, given the parent
    beliefs: csr_array  # [n, S]


@dataclass(frozen=True)
class Pomdp:
    """A POMDP as sparse matrices, with an exact Bayes filter. `read_pomdp` returns one.

    Its counts, its names, `discount` and `belief` are public.
    """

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
        """Convert a task's tables to a POMDP.

        Terminal states emit nothing here, so every belief is that of a running episode.
        """
        n_states, n_actions = tables.reward.shape
        running = diags_array(1.0 - tables.terminal)
        emission = csr_array(running @ tables.emission_matrix())
        emission.eliminate_zeros()
        return cls(
            [str(state) for state in range(n_states)],
            tables.action_names,
            tables.observation_names,
            tables.discount,
            as_matrix(tables.start, n_states),
            tables.transitions_by_action(),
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
        """Give each state's chance after these actions and the observation that followed each."""
        if isinstance(actions, str) or isinstance(observations, str):
            raise QpwmError("Give lists of actions and observations, even if each has one entry.")
        if len(actions) != len(observations):
            raise QpwmError(
                f"{len(actions)} actions need as many observations, not {len(observations)}."
            )
        belief = self.start
        for step, (action, observation) in enumerate(zip(actions, observations, strict=True), 1):
            taken, seen = number_of(action, self.actions), number_of(observation, self.observations)
            belief = self._conditioned(belief @ self.transitions[taken], taken, np.array([seen]))
            if not belief.nnz:
                raise QpwmError(
                    f"Observation {observation!r} cannot follow action {action!r} at step {step} "
                    "of this history."
                )
        return belief.toarray()[0]

    def first_beliefs(self, observations: np.ndarray) -> csr_array:
        """Give the belief [n, S] after each of these observations, seen before any action."""
        starts = self.start[np.zeros(len(observations), int)]
        return self._conditioned(starts, 0, observations)

    def update(self, beliefs: csr_array, actions: np.ndarray, seen: np.ndarray) -> csr_array:
        """Advance each belief [n, S] by Bayes' rule, with its action and its observation."""
        rows_by_action = [np.flatnonzero(actions == action) for action in range(self.n_actions)]
        parts = [
            self._conditioned(beliefs[rows] @ self.transitions[action], action, seen[rows])
            for action, rows in enumerate(rows_by_action)
            if len(rows)
        ]
        return vstack(parts, "csr")[np.argsort(np.concatenate(rows_by_action))]

    def filtered(self, histories: PackedHistories) -> csr_array:
        """Filter all the histories at once, and give the belief [H, S] at the end of each."""
        longest_first = np.argsort(-histories.lengths, kind="stable")
        starts, lengths = histories.offsets[longest_first], histories.lengths[longest_first]
        beliefs, finished = self.first_beliefs(histories.observations[starts]), []
        for time in range(1, lengths[0]):
            steps = starts[lengths > time] + time
            finished.append(beliefs[np.arange(len(steps), beliefs.shape[0])])
            actions, seen = histories.actions[steps], histories.observations[steps]
            beliefs = self.update(beliefs[: len(steps)], actions, seen)
        return vstack([beliefs, *reversed(finished)], "csr")[np.argsort(longest_first)]

    def branches(self, beliefs: csr_array, action: int) -> Branches:
        """Give every posterior that can follow each belief after this action, with its chance."""
        return self.by_observation(beliefs @ self.transitions[action], action)

    def by_observation(self, predicted: csr_array, action: int) -> Branches:
        """Condition each distribution [n, S] on every observation that it can emit.

        The distributions are those that `action` has already led to.
        """
        entries = predicted.tocoo()
        emitted = self.emissions[action][entries.col].tocoo()  # a row for each of those entries
        parents, states = entries.row[emitted.row], entries.col[emitted.row]
        # An event is a parent together with an observation, as one number.
        events, event_of_entry = np.unique(
            parents.astype(np.int64) * self.n_observations + emitted.col, return_inverse=True
        )
        joint = entries.data[emitted.row] * emitted.data, (event_of_entry, states)
        chances, beliefs = _normalised(csr_array(joint, (len(events), self.n_states)))
        kept = np.flatnonzero(chances)
        return Branches(*np.divmod(events[kept], self.n_observations), chances[kept], beliefs[kept])

    def _conditioned(self, predicted: csr_array, action: int, seen: np.ndarray) -> csr_array:
        """Condition each distribution [n, S] on its observation. An impossible one empties it."""
        likelihoods = csr_array(self.emissions[action].T)[seen]
        return _normalised(csr_array(predicted.multiply(likelihoods)))[1]


def as_categoricals(matrix: csr_array) -> Categoricals:
    """Convert a sparse matrix of probabilities to one distribution for each row."""
    widths = np.diff(matrix.indptr)
    shape, cells = (len(widths), widths.max()), ragged(widths)
    values, probabilities = np.zeros(shape, np.int32), np.zeros(shape)
    values[cells], probabilities[cells] = matrix.indices, matrix.data
    return Categoricals(values, probabilities)


def _normalised(weights: csr_array) -> tuple[np.ndarray, csr_array]:
    """Scale each row to a sum of 1, in place, and return the former sums and the matrix."""
    weights.eliminate_zeros()
    weights.sort_indices()
    totals = weights.sum(axis=1)
    weights.data /= np.repeat(totals, np.diff(weights.indptr))
    return totals, weights


def number_of(entry: int | str, names: Sequence[str]) -> int:
    """Give the index among `names` of an action or observation, given by its name or its number."""
    if isinstance(entry, str) and entry in names:
        return names.index(entry)
    if isinstance(entry, Integral) and 0 <= int(entry) < len(names):
        return int(entry)
    shown = ", ".join([*names[:8], "..."] if len(names) > 8 else names)
    raise QpwmError(f"{entry!r} is no number from 0 to {len(names) - 1}, and none of: {shown}.")
