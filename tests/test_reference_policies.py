from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array

from qpwm.study.agent.planning.evaluation import evaluate_policy
from qpwm.study.config.loading import load_settings
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.policies import TableScorer, success_chances
from qpwm.tasks.settings import ReplaySettings
from tests.conftest import policies_of
from tests.toys import noisy_task


def play_references(split, preset, episodes):
    s = load_settings({"preset": preset})
    policies = policies_of(split, s)
    return {n: evaluate_policy(split, p, 0, "validation", episodes) for n, p in policies.items()}


@pytest.mark.parametrize(("preset", "episodes"), [("laptop", 300), ("paper", 50)])
def test_cem_on_the_simulator_is_within_5_points_of_the_optimum(gridworld_splits, preset, episodes):
    played = play_references(gridworld_splits.splits["id"], preset, episodes)
    cued = {name: columns["success"][columns["cued"]].mean() for name, columns in played.items()}
    assert cued["optimal"] == 1
    assert cued["simulator-cem"] >= 0.95
    assert cued["random"] < 0.4


def test_the_optimum_fetches_the_cue_where_cem_has_to_guess(gridworld_splits):
    played = play_references(gridworld_splits.splits["shift"], "laptop", 200)
    cued = played["optimal"]["cued"]
    assert played["optimal"]["success"].all()
    assert set(played["optimal"]["steps"][cued]) == {8}
    assert played["simulator-cem"]["success"][~cued].mean() < 0.8  # it does not see the true state


def dense(tables):
    """Transitions [S, A, S] and emissions [S, O]."""
    return tables.after_step(np.eye(tables.n_states)), tables.emission.expect(tables.observations)


def test_the_optimum_equals_a_search_of_all_observation_trees():
    tables, _ = noisy_task()
    transition, emission = dense(tables)

    def best(mass, steps):
        if steps == 0:
            return 0
        return max(
            after @ tables.success
            + sum(best(after * ~tables.terminal * seen, steps - 1) for seen in emission.T)
            for after in np.einsum("s,sat->at", mass, transition)
        )

    class Shallow(BeliefGraph):
        """Noisy beliefs never close, so stop making new ones past those that three steps reach."""

        def branches(self, node, action):
            return super().branches(node, action) if node < 150 else {}

    graph = Shallow(tables)
    belief = np.zeros(tables.n_states)
    belief[list(graph.beliefs[0])] = list(graph.beliefs[0].values())
    assert success_chances(graph)[-3, 0].max() == pytest.approx(best(belief, 3))


def test_simulator_returns_equal_dense_matrix_products():
    tables, _ = noisy_task()
    transition, _ = dense(tables)
    simulator = TableScorer(tables, np.full((1, 6, 2), 0.5), ReplaySettings(1, 0.5, 0.1), 0.9)
    leaf = np.zeros(6)
    for _ in range(tables.horizon):
        leaf = (tables.reward + 0.9 * transition @ leaf).mean(1)

    belief, plans = np.array([0.5, 0, 0.2, 0.3, 0, 0]), list(product(range(2), repeat=3))
    expected = []
    for plan in plans:
        value = leaf
        for action in reversed(plan):
            value = tables.reward[:, action] + 0.9 * transition[:, action] @ value
        expected.append(belief @ value)
    scores = simulator.score(csr_array(belief[None]), np.array([plans]))
    assert scores[0].tolist() == pytest.approx(expected)
