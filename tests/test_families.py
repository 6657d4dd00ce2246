"""The selection of tests."""

import numpy as np
import pandas as pd
import pytest

from qpwm import QpwmError, select_tests
from qpwm.metrics.calibration import miss_rate
from qpwm.metrics.test_selection import greedy_order
from qpwm.study.reports.tables import test_selection as families_audit


def test_it_finds_the_two_tests_that_control_needs_among_decoys():
    bits = np.random.default_rng(0).integers(2, size=(30, 2, 500))
    distances = np.abs(bits[:, 0] - bits[:, 1])
    assert sorted(select_tests(distances, distances[[7, 19]].max(0), 10)) == [7, 19]


def test_each_greedy_step_is_the_best_by_the_audits_own_miss_rate():
    rng = np.random.default_rng(1)
    distances, gaps = 0.3 * rng.random((12, 300)), 0.4 * rng.random(300)
    order, rates = greedy_order(distances, gaps > 0.2, 4, 0.1)
    for k in range(4):
        rest = (t for t in range(12) if t not in order[:k])
        tried = {
            t: miss_rate(distances[[*order[:k], t]].mean(0), gaps, 0.1, 0.2).rate for t in rest
        }
        assert tried[order[k]] == min(tried.values()) == rates[k]


@pytest.mark.parametrize(("gaps", "count"), [([1, 2], 1), ([1, 2, 3], 0), ([1, np.nan, 3], 1)])
def test_bad_arguments_are_refused(gaps, count):
    with pytest.raises(QpwmError):
        select_tests(np.ones((2, 3)), gaps, count)


def test_the_audit_selects_on_one_half_of_the_beliefs_and_scores_on_the_other(task, monkeypatch):
    seen = []

    def spy(distances, *rest):
        seen.append(distances.shape)
        return greedy_order(distances, *rest)

    monkeypatch.setattr(families_audit, "HALVINGS", 3)
    monkeypatch.setattr(families_audit, "greedy_order", spy)
    rows = pd.DataFrame(families_audit.family_misses(task.simulator, task.tests, 0))
    assert seen == [(n, 48 * 47 / 2) for n in (100, 400, 500)] * 3 and set(rows["pairs"]) == {
        47 * 23
    }
    means = rows.query("pool == 'both' and tests == 3").groupby("choice")["miss_rate"].mean()
    assert means["selected"] < means["random"]
