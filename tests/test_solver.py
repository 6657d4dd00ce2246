"""`qpwm solve`, against values by hand, the paper's oracle and a search of the whole tree."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from typer.testing import CliRunner

from qpwm import QpwmError, read_pomdp
from qpwm.cli.main import app
from qpwm.tasks.finite import point_based, solver
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.finite.pomdp import Pomdp
from qpwm.tasks.finite.simulator import as_matrix
from tests.running import ROOT
from tests.toys import as_custom

TIGER = ROOT / "examples/task/tiger.pomdp"


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(solver, "MAX_BELIEFS", 500)
    monkeypatch.setattr(point_based, "MAX_POINTS", 64)


def solved(*arguments):
    output = CliRunner().invoke(app, ["solve", *map(str, arguments)], catch_exceptions=False).output
    return output, float(output.splitlines()[-1])


def test_tiger_is_exact():
    output, value = solved(TIGER)
    assert "Exact" in output and "first action is listen" in output
    assert value == pytest.approx(19.3714, abs=1e-4)
    assert solved(TIGER, "--discount", 0)[1] == -1


def test_the_bound_says_what_it_is_and_reaches_tiger_from_below(monkeypatch):
    exact = solved(TIGER)[1]
    monkeypatch.setattr(solver, "MAX_BELIEFS", 3)
    output, bound = solved(TIGER)
    assert "lower bound" in output and "Exact" not in output and exact - 1e-3 < bound <= exact


def test_a_reward_too_large_for_the_beliefs_rounding_is_not_called_exact(tmp_path):
    (path := tmp_path / "fierce.pomdp").write_text(TIGER.read_text().replace("-100", "-1e13"))
    assert "lower bound" in solved(path)[0]


def test_costs_by_hand_and_a_discount_of_1(tmp_path):
    (path := tmp_path / "costs.pomdp").write_text(
        "discount: 1 values: cost states: 1 actions: 2 observations: 1 T: * identity O: * uniform "
        "R: 0 : * : * : * 3 R: 1 : * : * : * 2"
    )
    assert solved(path, "--discount", 0.9999)[1] == pytest.approx(-20_000)
    with pytest.raises(QpwmError, match="as in --discount"):
        solved(path)


@pytest.mark.parametrize("limit", [500, 3])
def test_gridworld_has_the_values_of_the_papers_oracle(task, monkeypatch, limit):
    monkeypatch.setattr(solver, "MAX_BELIEFS", limit)
    monkeypatch.setattr(point_based, "MAX_POINTS", 128)
    oracle = belief_values(graph := BeliefGraph(task.simulator), 0.9, 1e-12).values
    solution = solver.solve(Pomdp.of(as_custom(task.simulator)), observed_start=True)
    values = solution.action_values(as_matrix(graph.distributions(), task.simulator.n_states))
    assert solution.exact == (limit == 500) and (values <= oracle + 1e-9).all()
    assert np.abs(values - oracle).mean() < (1e-9 if solution.exact else 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_on_a_random_pomdp_equals_a_search_of_its_tree(seed):
    rng = np.random.default_rng(seed)
    t, o = (rng.dirichlet(np.full(n, 0.5), (2, 3)) for n in (3, 2))
    start, rewards = rng.dirichlet(np.ones(3)), rng.uniform(-1, 1, (3, 2))
    matrices = (list(map(csr_array, arrays)) for arrays in (t, o))
    pomdp = Pomdp("abc", "ab", "ab", 0.3, csr_array(start[None]), *matrices, rewards)

    def search(mass, depth):
        """Of beliefs that are not normalised, so that each branch carries its chance."""
        later = [
            sum(search(mass @ t[a] * o[a, :, seen], depth - 1) for seen in range(2) if depth)
            for a in range(2)
        ]
        return max(mass @ rewards + 0.3 * np.array(later))

    solution = solver.solve(pomdp)
    assert not solution.exact
    assert solution.action_values(pomdp.start).max() == pytest.approx(search(start, 6), abs=5e-4)


def test_each_belief_is_that_of_its_history():
    known = solver.solve(tiger := read_pomdp(TIGER)).known
    for node, belief in enumerate(known.beliefs.toarray()):
        history = known.history(node)
        assert tiger.belief(history[1::2], history[2::2]) == pytest.approx(belief)
    beside = csr_array([[0.85 + 1e-8, 0.15 - 1e-8]])
    assert known.history(known.nearest(beside)[0])[1:] == ["listen", "growl-left"]


def test_rewards_of_zero_end_the_iteration():
    tiger = read_pomdp(TIGER)
    assert (
        not solver.solve(replace(tiger, rewards=0 * tiger.rewards)).action_values(tiger.start).any()
    )
