"""The oracles and the calibration audit, on cases with known answers and on ones that must fail."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from qpwm.metrics import calibration
from qpwm.tasks.calibration import sampled_pairs
from qpwm.tasks.continuous import oracle as monte_carlo_oracle
from qpwm.tasks.continuous.beliefs import normalised, step_log_likelihoods
from qpwm.tasks.continuous.oracle import monte_carlo_values, quadratic_features
from qpwm.tasks.episodes import play, random_policy
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.domain import StructuralTest
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.settings import OracleSettings, ResponseSettings
from qpwm.tasks.values import ActionValues, Valued
from tests.conftest import data_of, task_of
from tests.test_theory import ACTIONS, DISCOUNT, Random
from tests.toys import CORRIDOR

EXACT = ResponseSettings(rollouts=1, pseudocount=0, exact=True)


def test_gridworlds_optimal_values_by_hand(task, data):
    histories = data.supervision.histories
    values = task.action_values(histories).values
    first = task.simulator.observations[histories.observations[histories.offsets[:-1]]]
    fresh, cued = histories.lengths == 1, first[:, 2:].any(1)
    # Four steps held, then four moves; the reward comes with the last.
    assert (fresh & cued).any() and values[fresh & cued] == pytest.approx(0.99**7)
    # Without the cue it is best to fetch it first.
    detours = 2 * np.abs(first[fresh & ~cued, :2]).sum(1)
    assert len(detours) and values[fresh & ~cued].max(1) == pytest.approx(0.99 ** (7 + detours))


@pytest.mark.parametrize("seed", range(3))
def test_value_iteration_equals_a_search_over_histories(seed):
    pomdp = Random(seed)
    tables, n = pomdp.tables, pomdp.tables.n_states
    moves, emits = tables.after_step(np.eye(n)), tables.emission.expect(np.eye(4))

    def q(mass):
        """Of an unnormalised belief, in which the value is linear."""
        after = [(mass @ moves[:, a]) * ~tables.terminal for a in range(ACTIONS)]
        future = [sum(q(m * e).max() for e in emits.T) if m.any() else 0 for m in after]
        return mass @ tables.reward + DISCOUNT * np.array(future)

    beliefs = pomdp.graph.distributions().expect(np.eye(n))
    assert pomdp.q[:8] == pytest.approx(np.array([q(belief) for belief in beliefs[:8]]))


@pytest.mark.parametrize("name", ["gridworld", "keybox"])
def test_the_exact_oracles_converge(name):
    solved = belief_values(BeliefGraph(task_of(name).simulator))
    assert solved.residual < 1e-6 and 0.9 < solved.values.max() <= 1 and solved.values.min() >= 0


def test_miss_rates_and_the_slope_by_hand():
    distances, gaps = np.array([0.01, 0.05, 0.09, 0.1, 0.5]), np.array([0, 0.2, 0.3, 0.9, 0.9])
    assert calibration.miss_rate(distances, gaps, 0.1, 0.2) == (1 / 3, 3)
    rate, close = calibration.miss_rate(distances, gaps, 0.01, 0.2)
    assert np.isnan(rate) and close == 0

    distances = np.repeat(np.linspace(0.01, 1, 100), 101)
    gaps = 2 * distances * np.tile(np.linspace(0, 1, 101), 100)
    assert calibration.envelope_slope(distances, gaps) == pytest.approx(1.9)
    assert np.isnan(calibration.envelope_slope(np.zeros(5), np.ones(5)))


def test_pairs_are_uniform_over_two_different_rows():
    pairs, counts = np.unique(calibration.sample_pairs(3, 6000, 0), axis=0, return_counts=True)
    assert (
        len(pairs) == 6 and (pairs[:, 0] != pairs[:, 1]).all() and np.abs(counts - 1000).max() < 120
    )


def test_the_high_range_subset_is_the_top_quartile():
    values = np.array([[9, 9 + spread] for spread in (1, 8, 3, 7, 2, 4, 6, 5)])
    assert calibration.high_range_rows(values).tolist() == [1, 3]


@pytest.mark.parametrize(("blind", "misses"), [(False, 0), (True, 13 / 28)])
def test_tests_that_omit_the_side_are_caught(blind, misses):
    """Of the corridor's 28 pairs of beliefs, the 13 with one at the end differ by nearly 1."""
    state_itself = StructuralTest(lambda s: s, (0,), lambda s: 0 if blind else 2 * s[0] + s[1])
    task = replace(CORRIDOR, tests=[state_itself], n_outcomes=8).compile_task()
    played = play(task.simulator, random_policy(3, 0), 50, key=0)
    valued, visits = task.visited_beliefs(played, EXACT, None, key=0)
    uniform, visited = (sampled_pairs(valued, among, 20_000, 0) for among in (np.arange(8), visits))
    found = calibration.miss_rate(uniform["test_distance"], uniform["gap"], 0.1, 0.2)
    assert len(valued.profiles) == uniform["beliefs"] == 8 and found.close == 20_000 * blind
    assert np.nan_to_num(found.rate) == pytest.approx(misses, abs=0.02)
    by_visit = calibration.miss_rate(visited["test_distance"], visited["gap"], 0.1, 0.2)
    assert by_visit.close and (by_visit.rate > 0.1) == blind and by_visit.rate != found.rate


@pytest.mark.parametrize("seen", [True, False], ids=["calibrated", "blind"])
def test_cartpoles_pairs_on_planted_returns_and_values(seen):
    """Q is 40 times a history's one sure return, or unrelated to it."""
    task, rng = task_of("cartpole"), np.random.default_rng(0)
    returns, other = rng.integers(2**16, size=(2, 60))
    profiles = Profiles(returns.astype(np.uint16)[:, None, None], np.ones(1), 0)
    values = ActionValues(40 * (returns if seen else other)[:, None] / (2**16 - 1), 1, 0)
    played = play(task.simulator, random_policy(2, 0), 5, key=0)
    sizes = OracleSettings(states=50, masses=3, returns=2, iterations=1)
    uniform = sampled_pairs(Valued(profiles, values, "monte-carlo"), np.arange(50), 5000, 0)
    visited = sampled_pairs(*task.visited_beliefs(played, EXACT, sizes, key=0), 5000, 0)
    assert uniform["beliefs"] == visited["beliefs"] == 50 and visited["test_distance"].any()
    assert uniform["scaled_gap"] == pytest.approx(uniform["gap"] / np.ptp(values.values[:50]))
    misses = calibration.miss_rate(uniform["test_distance"], uniform["scaled_gap"], 0.1, 0.2).rate
    slope = calibration.envelope_slope(uniform["test_distance"], uniform["gap"])
    assert (misses == 0 and slope == pytest.approx(40, rel=0.03)) if seen else misses > 0.5


def plain_return(system, x, belief, true, action, weights, epsilon, rng):
    dynamics, total, log_belief = system.dynamics, 0, np.log(belief)
    for step in range(system.horizon):
        after = dynamics.mean_step(x, system.parameters[true], np.array(action))
        after[[1, 3]] += 0.02 * rng.standard_normal(2)
        explore, coin = rng.random(2)
        if dynamics.failed(after):
            break
        total += 0.99**step * dynamics.reward(after)
        log_belief += step_log_likelihoods(system, x[None], np.array([action]), after[None])[0]
        x = after
        q = weights @ quadratic_features(x[None])[0] @ normalised(log_belief[None])[0]
        action = int(coin < 0.5) if explore < epsilon else int(q.argmax())
    return total


def test_the_oracles_rollouts_equal_plain_ones():
    system = replace(task_of("cartpole").simulator, parameters=np.linspace(0.5, 1.5, 5), horizon=40)
    rng = np.random.default_rng(0)
    weights = 0.05 * rng.normal(size=(2, 5, 15))
    weights[1, :, 3:5] += [[1, 0.25 * (r - 1)] for r in range(5)]  # so that the belief matters
    starts = (
        0.04 * rng.normal(size=(30, 4)),
        rng.dirichlet(np.ones(5), 30),
        *rng.integers([[5], [2]], size=(2, 30)),
    )
    rest = system.parameters, weights, 0.1, 0.99, 40, np.random.default_rng(1)
    fast, rng = system.dynamics.greedy_returns(*starts, *rest), np.random.default_rng(1)
    plain = [plain_return(system, *one, weights, 0.1, rng) for one in zip(*starts, strict=True)]
    assert fast == pytest.approx(plain, rel=1e-3, abs=1e-3) and np.ptp(plain) > 10


def test_the_ridge_fit_is_scikit_learns():
    rng = np.random.default_rng(0)
    features, targets = quadratic_features(rng.normal(size=(40, 4))), rng.normal(size=40)
    theirs = Ridge(0.1).fit(features, targets).predict(features)
    assert features.shape == (40, 15)
    assert features @ monte_carlo_oracle._ridge(features, targets) == pytest.approx(theirs)


@cache
def fitted(iterations):
    histories, settings = (
        data_of("cartpole").supervision.histories,
        OracleSettings(300, 3, 4, iterations),
    )
    return monte_carlo_values(task_of("cartpole").simulator, histories, settings, key=0)


def test_the_monte_carlo_oracle_improves_on_chance_and_admits_its_residual():
    random, improved = fitted(1), fitted(6)
    assert np.median(improved.values.max(1)) > 1.3 * np.median(random.values.max(1))
    assert improved.iterations == 6 and improved.residual > 1e-4


def test_it_finds_a_known_value_and_stops_once_it_is_exact(monkeypatch):
    system, histories = task_of("cartpole").simulator, data_of("cartpole").supervision.histories
    monkeypatch.setattr(
        system.dynamics, "greedy_returns", lambda x, _, true, action, *rest: 10.0 * true + action
    )
    solved = monte_carlo_values(system, histories, OracleSettings(300, 2, 10, 50), key=0)
    fresh = histories.lengths == 1  # half of the belief is on each mass
    assert solved.values[fresh] == pytest.approx(np.tile([5, 6], (fresh.sum(), 1)))
    assert solved.iterations == 21 and solved.residual < 1e-4
