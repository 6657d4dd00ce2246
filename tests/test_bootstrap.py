import numpy as np
import pytest

from qpwm import QpwmError, paired_bootstrap
from qpwm.metrics.bootstrap import nested_bootstrap


def simulated(rng, tasks=2, seeds=10, episodes=30):
    """Successes whose true gap is .1, with seed effects that the two methods share and do not."""
    shared, private = (
        rng.uniform(0.3, 0.5, (tasks, seeds, 1)),
        rng.uniform(-0.3, 0.3, (tasks, seeds, 1)),
    )
    luck = rng.random((tasks, seeds, episodes))
    return luck < shared + 0.1 + private, luck < shared


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    intervals = [paired_bootstrap(*simulated(rng), replicates=400, seed=i) for i in range(600)]
    assert 0.92 <= np.mean([low <= 0.1 <= high for _, low, high in intervals]) <= 0.98


def test_it_agrees_with_plain_loops():
    rng = np.random.default_rng(1)
    a, b = simulated(rng, seeds=4, episodes=10)
    gaps = a.astype(float) - b
    means = [
        np.mean([rng.choice(task[s], 10) for task in gaps for s in rng.integers(4, size=4)])
        for _ in range(4000)
    ]
    expected = gaps.mean(), *np.quantile(means, [0.025, 0.975])
    assert paired_bootstrap(a, b) == pytest.approx(expected, abs=0.015)


def test_kept_draws_give_what_fresh_ones_do(monkeypatch):
    a, b = simulated(np.random.default_rng(2))
    kept = paired_bootstrap(a, b), paired_bootstrap(a, b)
    monkeypatch.setattr("qpwm.metrics.bootstrap._COUNTS_KEPT", 0)
    assert kept == (paired_bootstrap(a, b),) * 2


def test_pairing_cancels_shared_noise_and_tasks_stay_fixed():
    b = np.random.default_rng(0).normal(size=(2, 5, 7))
    a = b + np.array([1, 3])[:, None, None]
    assert paired_bootstrap(a, b) == pytest.approx((2, 2, 2))


def test_the_seed_fixes_the_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 1, 5, 7))
    assert (
        paired_bootstrap(a, b, seed=1) == paired_bootstrap(a, b, seed=1) != paired_bootstrap(a, b)
    )


def test_a_subset_counts_only_its_episodes():
    values = np.array([[[1, 5, 5], [1, 1, 5]]])
    assert nested_bootstrap(values, 100, where=values == 1) == (1, 1, 1)
    assert np.isnan(nested_bootstrap(values, 100, where=values == 0)).all()


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (np.ones((1, 3, 4)), np.ones((1, 2, 4)), "matched seeds"),
        (np.ones((3, 4)), np.ones((3, 4)), r"\[task, seed, episode\]"),
        ([[[1, 1], [1]]], [[[1, 1], [1]]], "rectangular"),
        ([[[1], [np.nan]]], [[[1], [1]]], "missing"),
    ],
)
def test_unmatched_or_missing_seeds_are_an_error(a, b, message):
    with pytest.raises(QpwmError, match=message):
        paired_bootstrap(a, b)
