"""The exact filter of a finite task."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from qpwm.errors import QpwmError
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import NO_ACTION
from qpwm.tasks.finite.simulator import Tabular

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_BELIEFS = 200_000
_DIGITS = 12  # beliefs that agree to this many significant digits are one node


class Branch(NamedTuple):
    """Where one observation leads from a belief and an action, and how likely it is."""

    probability: float  # of seeing this observation with the episode still running
    node: int


class BeliefGraph:
    """An exact Bayes filter that numbers each distinct belief as a node, and caches each update.

    Beliefs are those of running episodes, and are added as they are asked for. Every history starts
    from the node `BEFORE_START`, by the action `NO_ACTION`.
    """

    BEFORE_START = -1

    def __init__(self, tables: Tabular) -> None:
        self.tables = tables
        self.beliefs: list[dict[int, float]] = []
        self._nodes: dict[tuple[tuple[int, str], ...], int] = {}
        self._branches = {(self.BEFORE_START, NO_ACTION): self._observe(tables.start.row(0))}

    def branches(self, node: int, action: int) -> dict[int, Branch]:
        """Apply Bayes' rule after an action, and give the branch of each possible observation."""
        if (node, action) not in self._branches:
            predicted: dict[int, float] = defaultdict(float)
            for state, weight in self.beliefs[node].items():
                row = self.tables.transition.row(state * self.tables.n_actions + action)
                for following, probability in row.items():
                    predicted[following] += weight * probability
            self._branches[node, action] = self._observe(predicted)
        return self._branches[node, action]

    def update(self, node: int, action: int, observation: int) -> int:
        """Give the node of the belief that follows this action and observation."""
        branch = self.branches(node, action).get(observation)
        if branch is None:
            raise QpwmError(
                f"Observation {observation} cannot follow this history in a running episode. "
                "The history and the tables must come from the same task and split."
            )
        return branch.node

    def trace(self, observations: Sequence[int], actions: Sequence[int]) -> list[int]:
        """Filter a history, and give the node of the belief after each of its observations."""
        nodes = [self.BEFORE_START]
        for action, observation in zip([NO_ACTION, *actions], observations, strict=True):
            nodes.append(self.update(nodes[-1], action, observation))
        return nodes[1:]

    def belief(self, observations: Sequence[int], actions: Sequence[int]) -> dict[int, float]:
        """Give each state's probability at the end of a history."""
        return self.beliefs[self.trace(observations, actions)[-1]]

    def distributions(self) -> Categoricals:
        """Give the beliefs found so far, with a row for each node."""
        return Categoricals.of(self.beliefs)

    def complete(self) -> "csr_array":
        """Add every reachable belief, and give P(next | node, action) as [nodes * A, nodes]."""
        from scipy.sparse import csr_array

        edges, n_actions = [], self.tables.n_actions
        for node, _ in enumerate(self.beliefs):  # the list grows as the walk goes
            if node == MAX_BELIEFS:
                raise QpwmError(
                    f"The task reaches over {MAX_BELIEFS:,} beliefs: too many to solve."
                )
            for action in range(n_actions):
                row = node * n_actions + action
                edges += [(chance, row, to) for chance, to in self.branches(node, action).values()]
        chances, rows, columns = zip(*edges, strict=True)
        return csr_array(
            (chances, (rows, columns)), (len(self.beliefs) * n_actions, len(self.beliefs))
        )

    def _observe(self, predicted: Mapping[int, float]) -> dict[int, Branch]:
        """Condition a distribution over states on each observation that its running states emit."""
        joint: dict[int, dict[int, float]] = defaultdict(dict)
        for state, weight in sorted(predicted.items()):
            if not self.tables.terminal[state]:
                for observation, probability in self.tables.emission.row(state).items():
                    joint[observation][state] = weight * probability
        return {observation: self._branch(weights) for observation, weights in joint.items()}

    def _branch(self, weights: Mapping[int, float]) -> Branch:
        """Normalise the states' weights to a belief, and add it as a node if it is new."""
        total = sum(weights.values())
        belief = {state: weight / total for state, weight in weights.items()}
        key = tuple((state, f"{weight:.{_DIGITS}g}") for state, weight in belief.items())
        if key not in self._nodes:
            self._nodes[key] = len(self.beliefs)
            self.beliefs.append(belief)
        return Branch(total, self._nodes[key])
