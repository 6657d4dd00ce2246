"""Each control changes what the paper says it changes, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from qpwm import QpwmError
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import TARGETS
from qpwm.study.controls.spurious import Statistics, select_coordinates
from qpwm.study.controls.transforms import TRANSFORMS
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.values import min_max_scaled
from tests.conftest import data_for, data_of, sources_of, task_of


def control(condition):
    return data_for("gridworld", condition).supervision


def matrix(supervision):
    return supervision.pairs.distances[np.ix_(*[supervision.pairs.classes] * 2)]


def test_every_name_of_a_transform_is_one():
    assert set(TRANSFORMS) == set(TARGETS)


def test_uniform_pairs_keep_the_distances_and_lose_the_groups(data):
    assert np.array_equal(matrix(control("qp-uniform-pairs")), matrix(data.supervision))
    assert (
        data.supervision.pairs.groups.any() and not control("qp-uniform-pairs").pairs.groups.any()
    )


def test_families_weigh_the_same(data):
    balanced = control("qp-family-balanced")
    # Each of six probes has three walks and then two heuristics; 70 more walks are dealt round.
    probe = np.r_[np.repeat(range(6), 5), np.arange(70) % 6]
    heuristic = np.r_[np.tile([0, 0, 0, 1, 1], 6), np.zeros(70, int)]
    assert np.bincount(2 * probe + heuristic, balanced.profiles.weights) == pytest.approx(
        [1 / 12] * 12
    )
    assert matrix(balanced) == pytest.approx(balanced.profiles.distances(range(300)), abs=1e-6)
    assert not np.allclose(matrix(balanced), matrix(data.supervision), atol=1e-3)


def test_without_probes_only_the_no_op_tests_are_left(data):
    left = control("qp-probe-removed")
    no_op = [*range(25, 30), *range(35, 100, 6)]
    assert np.array_equal(left.profiles.responses, data.supervision.profiles.responses[:, no_op])
    assert left.profiles.weights == pytest.approx([1 / 16] * 16) and matrix(left).max() > 0.1


def test_a_metric_that_needs_its_probes_is_refused(data):
    blind = replace(data.supervision.profiles, responses=np.ones((300, 100, 5), np.float32) / 5)
    with pytest.raises(QpwmError, match="tell no two histories apart"):
        TRANSFORMS["probe-removed"](
            replace(data.supervision, profiles=blind), sources_of("gridworld")
        )


def test_corruption_redraws_a_fifth_of_the_rollouts_independently(data, task):
    build = ResponseSettings(rollouts=10, pseudocount=0.1, exact=False)
    clean = replace(data.supervision, profiles=task.profiles(data.posteriors, build, 0))
    noisy = TRANSFORMS["corrupted"](clean, sources_of("gridworld", exact=False))
    before, after = clean.profiles.responses, noisy.profiles.responses
    assert after.sum(2) == pytest.approx(1) and len(set(noisy.pairs.classes)) == 300
    assert after[before[..., 0] == 1].mean(0) == pytest.approx(
        [0.85, 0.05, 0.05, 0.05, 0], abs=0.01
    )
    limit = control("qp-corrupted").profiles.responses[
        data.supervision.profiles.responses[..., 0] == 1
    ]
    assert limit[0] == pytest.approx([0.85, 0.05, 0.05, 0.05, 0])


def test_corrupted_returns_stay_sorted():
    clean = data_of("cartpole").supervision.profiles.targets()
    noisy = data_for("cartpole", "qp-corrupted").supervision.profiles.targets()
    assert (np.diff(noisy) >= 0).all()
    assert noisy.mean() == pytest.approx(0.8 * clean.mean() + 0.1, abs=0.005)


def test_the_spurious_metrics_are_those_of_e2(data, task):
    plain = data.supervision
    statistics = Statistics(plain.profiles, 0, "train")
    xi = statistics[
        select_coordinates(statistics, task.action_values(plain.histories).values).which
    ]
    xi = (xi - xi.min(0)) / (xi.max(0) - xi.min(0))
    nu, d = cdist(xi, xi, "cityblock") / 500, matrix(plain)
    assert matrix(control("qp-spurious")) == pytest.approx((100 * d + 500 * nu) / 600, abs=1e-6)

    groups = plain.pairs.groups
    mu = np.outer(*[1 / np.bincount(groups)[groups]] * 2)
    r = np.sqrt(np.average(d**2, weights=mu) / np.average(nu**2, weights=mu))
    assert matrix(control("qp-spurious-equal-energy")) == pytest.approx((d + r * nu) / 2, abs=1e-6)
    assert np.array_equal(control("qp-spurious").pairs.groups, groups)


def test_the_square_root_of_the_metric_embeds_exactly(data):
    """Schoenberg: its doubly centred squares have no negative eigenvalue. The metric's own do."""
    centring = np.eye(300) - 1 / 300
    rooted, plain = (
        np.linalg.eigvalsh(-centring @ matrix(s).astype(float) ** 2 @ centring).min()
        for s in (control("qp-sqrt"), data.supervision)
    )
    assert rooted > -1e-5 and plain < -0.01


@pytest.mark.parametrize("name", ["gridworld", "cartpole"])
def test_ph_is_given_the_truth_where_the_posterior_is_unsure(name):
    plain, certain = data_of(name).supervision.beliefs, data_for(name, "ph").supervision.beliefs
    assert set(certain.ravel()) == {0, 1} and (plain.max(1) < 0.9).any()
    # The truth is drawn from the posterior, so it is never impossible and is as likely as expected.
    assert (plain * certain).sum(1).min() > 0
    assert (plain * certain).sum(1).mean() == pytest.approx((plain**2).sum(1).mean(), abs=0.05)


def test_categorical_bds_has_a_category_per_coordinate():
    target = control("bds-categorical").belief_target
    assert (target.head, target.values.tolist()) == ("categorical", [[0, 0], [0, 1], [1, 0]])


def test_mean_only_tr_predicts_the_expected_corner():
    assert task_of("gridworld").tests.outcome_values.tolist() == [
        [-1, -1],
        [-1, 1],
        [1, -1],
        [1, 1],
    ]


def test_shuffling_keeps_the_distances_and_moves_them(make_trainer):
    trainer = make_trainer("qp-shuffled", auxiliary_batch=20)
    objective, draw = trainer.learner.objective, trainer.batches.draw(0, 0)
    rows, (i, j) = torch.tensor(draw.rows)[None], torch.triu_indices(20, 20, 1)
    true = objective.test_distances(rows)[0, i, j]
    shuffled = objective.targets(rows, torch.tensor(draw.uniforms)[None])[0, i, j]
    assert torch.equal(true.sort().values, shuffled.sort().values)
    assert abs(np.corrcoef(true, shuffled)[0, 1]) < 0.25


@pytest.mark.parametrize(("condition", "clipped"), [("qp", True), ("qp-unclipped", False)])
def test_only_the_unclipped_scale_can_fall_below_a_tenth(make_trainer, condition, clipped):
    objective = make_trainer(condition).learner.objective
    for _ in range(400):
        terms = objective(100 * torch.eye(8)[None], torch.arange(8)[None], None)
    assert (terms["scale"] > 0.09).item() == terms["scale_clipped"].item() == clipped


def test_a_control_takes_its_methods_coefficient():
    own = load_settings().definitions
    assert own["qp-shuffled"].selected_as == own["tdmpc-qp"].selected_as == "qp"
    assert (own["ph"].selected_as, own["ph"].coefficient) == (None, 1)
    assert (own["qp-l1"].selected_as, own["tr-mean-only"].coefficient) == ("qp-l1", 0.5)
    fixed = load_settings({"definitions.qp.coefficient": 3}).definitions["qp-corrupted"]
    assert (fixed.selected_as, fixed.coefficient) == (None, 3)


def test_the_control_tests_see_gaps_in_value_that_the_papers_miss(data, task):
    plain, planned = data.supervision, control("stress-control")
    assert planned.profiles.weights.reshape(2, 50).sum(1) == pytest.approx([1 / 4, 3 / 4])
    values = min_max_scaled(task.action_values(plain.histories).values)
    differ = cdist(values, values, "chebyshev") > 0.2
    assert (matrix(plain)[differ] < 0.1).mean() > 0.1 and matrix(planned)[differ].min() > 0.1
    assert (matrix(planned) == 0).sum() > 2 * len(values)  # equal beliefs are still alike
