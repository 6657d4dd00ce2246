"""How often the verdicts' intervals hold the truth. docs/report.md has the figures."""

import numpy as np
import pytest

from qpwm.metrics.bootstrap import nested_bootstrap
from qpwm.metrics.correlation import association
from qpwm.metrics.few_seeds import widened

TRIALS, REPLICATES = 500, 400


def one_figure(rng, seeds):
    return nested_bootstrap(rng.normal(size=(1, seeds, 1)), REPLICATES)


def episodes(rng, seeds):
    """Two methods whose seeds differ more than their episodes do."""
    a, b = rng.random((1, seeds, 50)) < rng.uniform(0.2, 1, (2, 1, seeds, 1))
    return nested_bootstrap(a * 1.0 - b, REPLICATES)


def hit_or_miss(rng, seeds):
    """Half of the seeds learn the task."""
    chances = rng.choice([0.3, 0.9], (1, seeds, 1))
    return nested_bootstrap((rng.random((1, seeds, 50)) < chances) - 0.6, REPLICATES)


def correlation(rng, seeds):
    return association(*rng.random((2, 4, seeds)), 2, REPLICATES // 4)


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
@pytest.mark.parametrize("draw", [one_figure, episodes, correlation, hit_or_miss])
def test_a_widened_interval_holds_a_true_0(draw, seeds):
    rng = np.random.default_rng(seeds)
    plain = [draw(rng, seeds) for _ in range(TRIALS)]
    before, after = (
        np.mean([low <= 0 <= high for _, low, high in intervals])
        for intervals in (plain, [widened(interval, seeds) for interval in plain])
    )
    print(f"{draw.__name__}, {seeds} seeds: {before:.2f} plain, {after:.2f} widened")
    alike = 2 / 2**seeds * (draw is hit_or_miss)  # no interval allows for what no seed showed
    assert after >= 0.91 - alike
    if draw is one_figure:  # the worst case of the plain one, and no wider than it takes
        assert before < 0.93 and after < 0.98
