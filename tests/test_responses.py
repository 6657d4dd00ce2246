from dataclasses import replace
from inspect import signature
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

from qpwm import QpwmError
from qpwm.tasks.collection import collect_histories
from qpwm.tasks.finite.compiler import compile_training_split
from qpwm.tasks.finite.rollouts import build_responses, draws_for
from qpwm.tasks.responses.distances import l1_distances
from qpwm.tasks.responses.pairing import heldout_pairs, training_pairs
from qpwm.tasks.responses.pairs import StratifiedSampler
from qpwm.tasks.responses.profiles import RETURN_LEVELS, Profiles
from qpwm.tasks.settings import HistorySettings, ResponseSettings
from tests.conftest import FINITE, domain_of, task_of
from tests.reference.rollouts import plain_responses
from tests.toys import noisy_task, task_on

EXACT = ResponseSettings(rollouts=1, pseudocount=0, exact=True)


def posteriors_of(tables, count):
    return task_on(tables).posteriors(collect_histories(tables, HistorySettings(count, 2), 0)[0])


def built(tables, tests, posteriors, rollouts=None, key=0, threads=1):
    out = np.full((len(posteriors), len(tests.weights), tests.n_outcomes + 1), np.nan)
    if rollouts is None:
        return out, task_on(tables, tests).build_responses(posteriors, EXACT, 0, out.__setitem__)
    draws = draws_for(tests, rollouts, key)
    return out, build_responses(tables, tests, posteriors, draws, out.__setitem__, threads)


@pytest.fixture(scope="module")
def profiles(task, data):
    return Profiles(
        built(task.simulator, task.tests, data.posteriors, 100)[0], task.tests.weights, 1e-3
    )


@pytest.mark.parametrize("name", FINITE)
def test_the_kernel_repeats_rollouts_on_the_real_environment(name):
    domain, task = domain_of(name), task_of(name)
    posteriors, states = posteriors_of(task.simulator, 12), compile_training_split(domain)[1]
    fast, steps = built(task.simulator, task.tests, posteriors, rollouts=3)
    draws, env = draws_for(task.tests, 3, 0).fork, domain.make("id")
    one_env = replace(domain, make=lambda split: env)  # Miniworld's cannot be copied
    plain = [
        plain_responses(one_env, states, posteriors.row(h), draws, fork=lambda env: env)
        for h in range(12)
    ]
    assert np.allclose(fast, [frequencies for frequencies, _ in plain])
    assert steps == sum(taken for _, taken in plain)


@pytest.mark.parametrize("toy", [None, 0, 1])
def test_monte_carlo_profiles_converge_to_exact_responses(task, toy):
    tables, tests = (task.simulator, task.tests) if toy is None else noisy_task(toy)
    posteriors, rollouts = posteriors_of(tables, 40), 5000
    exact, sampled = (built(tables, tests, posteriors, n)[0] for n in (None, rollouts))
    assert ((exact > 0.1) & (exact < 0.9)).any()
    standard_error = np.sqrt((exact * (1 - exact)).clip(0) / rollouts)
    assert (np.abs(sampled - exact) <= 4.5 * standard_error + 1e-6).all()


def test_output_depends_on_the_stream_but_not_on_threads(task):
    arguments = task.simulator, task.tests, posteriors_of(task.simulator, 1100), 20
    one, three = built(*arguments, threads=1), built(*arguments, threads=3)
    assert np.array_equal(one[0], three[0]) and one[1] == three[1]
    assert not np.array_equal(one[0], built(*arguments, key=1)[0])


def test_the_build_is_never_given_a_history_or_its_true_state():
    given = list(signature(build_responses).parameters)
    assert given == ["tables", "tests", "posteriors", "draws", "write", "threads"]


def test_the_metric_is_weighted_total_variation():
    # Test 0 tells the histories apart for sure. In test 1 the second saw nothing, so counts evenly.
    frequencies = np.array([[[1, 0, 0], [1, 0, 0]], [[0, 1, 0], [0, 0, 1]]], float)
    weights = np.array([0.25, 0.75])
    assert Profiles(frequencies, weights, 0).distances([0, 1])[0, 1] == 0.25 * 1 + 0.75 * 0.5
    smoothed = Profiles(frequencies, weights, 0.5)
    assert smoothed.targets([0])[0, 0].tolist() == [0.75, 0.25]


def test_the_metric_of_returns_is_weighted_wasserstein():
    returns = np.sort(np.random.default_rng(0).integers(RETURN_LEVELS, size=(2, 2, 50)))
    each = [wasserstein_distance(*test / RETURN_LEVELS) for test in returns.swapaxes(0, 1)]
    profiles = Profiles(returns.astype(np.uint16), np.array([0.25, 0.75]), 0.1)
    assert profiles.distances([0, 1])[0, 1] == pytest.approx(each @ profiles.weights, rel=1e-5)


def test_the_blocked_distances_equal_scipys():
    vectors = np.random.default_rng(0).random((135, 2100), np.float32)  # ragged last blocks
    assert np.allclose(l1_distances(vectors), cdist(vectors, vectors, "cityblock"), rtol=1e-5)


def test_the_metric_is_a_pseudometric(profiles, data):
    d = profiles.distances(range(150))
    assert np.array_equal(d, d.T) and d.min() == 0 and not d.diagonal().any()
    assert 0.5 < d.max() <= 1
    assert (d[:, None, :] <= d[:, :, None] + d[None, :, :] + 1e-12).all()
    rows = [data.posteriors.row(i) for i in range(150)]
    equal = [(i, j) for i, j in combinations(range(150), 2) if rows[i] == rows[j]]
    assert equal and not any(d[pair] for pair in equal)


@pytest.mark.parametrize("rows", [[300], [-1], [0.5], [[0, 1]]])
def test_rows_that_do_not_exist_are_refused(profiles, rows):
    with pytest.raises(QpwmError, match=r"[Rr]ows"):
        profiles.distances(rows)


def test_cached_training_distances_are_the_metric(profiles):
    pairs = training_pairs(profiles, 20, key=0)
    cached = pairs.distances[pairs.classes][:, pairs.classes]
    assert np.allclose(cached, profiles.distances(range(300)), atol=1e-6)
    assert set(pairs.groups) == set(range(20))
    together = pairs.groups[:, None] == pairs.groups
    assert cached[together].mean() < 0.1 * cached[~together].mean()


def test_heldout_pairs_are_distinct_and_can_be_any_pair(profiles):
    few = Profiles(profiles.responses[:9], profiles.weights, profiles.smoothing)
    pairs = heldout_pairs(few, 36, key=0)
    assert sorted(map(tuple, pairs.rows)) == list(combinations(range(9), 2))
    assert np.allclose(pairs.distances, few.distances(range(9))[tuple(pairs.rows.T)])


def test_the_sampler_draws_equally_from_unequal_groups():
    groups, rng = np.repeat([2, 0, 1], [90, 9, 1]), np.random.default_rng(0)
    draws = np.array([StratifiedSampler(groups).draw(8, rng) for _ in range(1000)])
    assert all(sorted(np.bincount(groups[draw])) == [2, 3, 3] for draw in draws)
    assert np.bincount(groups[draws.ravel()]) / draws.size == pytest.approx([1 / 3] * 3, abs=0.01)
    assert set(draws.ravel()) == set(range(100))
