"""Test distances that are computed when a batch is drawn, where a matrix would be too large."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from qpwm import QpwmError
from qpwm.kernels.levels import level_distances
from qpwm.storage.arrays import load, save
from qpwm.study.agent.objectives.objective import plain_distances
from qpwm.study.config.loading import load_settings
from qpwm.study.controls.transforms import TRANSFORMS, transformed
from qpwm.tasks.responses import pairing
from qpwm.tasks.responses.distances import distances_to
from qpwm.tasks.responses.pairing import training_pairs, with_matrix
from qpwm.tasks.responses.pairs import MAX_CLASSES, TrainingPairs
from qpwm.tasks.responses.profiles import Profiles
from tests.conftest import data_for, data_of, sources_of

ROWS = torch.tensor([[5, 299, 0, 5, 17, 120, 64], [1, 2, 3, 250, 9, 9, 77]])


def repaired(name, most_classes, condition="qp"):
    """The data with a matrix for up to so many classes, and then the condition's targets."""
    data, definition = data_of(name), load_settings().definitions[condition]
    pairs = training_pairs(data.supervision.profiles, 4, 0, most_classes)
    plain = replace(data.supervision, pairs=pairs)
    return data._replace(supervision=transformed(definition, plain, sources_of(name)))


@pytest.mark.parametrize("shape", [(2, 1, 1), (7, 100, 100), (9, 3, 5000), (531, 5, 3)])
@pytest.mark.parametrize("equal", [True, False], ids=["equal-weights", "unequal-weights"])
def test_the_kernel_equals_the_plain_metric(shape, equal):
    rng, rows = np.random.default_rng(0), np.arange(shape[0])
    returns = np.sort(rng.integers(2**16, size=shape, dtype=np.uint16))
    returns[0], returns[-1] = 0, 2**16 - 1
    weights = np.ones(shape[1]) if equal else rng.integers(1, 3, shape[1])
    profiles = Profiles(returns, weights / weights.sum(), 0)
    found = level_distances(*profiles.levels(), rows, 0)
    assert np.allclose(found, profiles.distances(rows), rtol=0, atol=1e-6)
    assert np.array_equal(distances_to(profiles, rows[::-2]), np.float32(found[:, ::-2]))


@pytest.mark.parametrize(("name", "error"), [("cartpole", 1e-6), ("gridworld", 3e-5)])
def test_a_batch_has_the_metric_whatever_it_is_stacked_with(make_trainer, name, error):
    data = repaired(name, 0)
    objective = make_trainer("qp", on=data).learner.objective
    found = objective.test_distances(ROWS)
    expected = np.stack([data.supervision.profiles.distances(rows) for rows in ROWS.numpy()])
    assert np.allclose(found, expected, rtol=0, atol=error) and found[0, 0, 3] == 0
    assert torch.equal(found[1:, 2:, 2:], objective.test_distances(ROWS[1:, 2:]))
    assert np.allclose(plain_distances(objective.levels, objective.scales, ROWS), found, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "condition"),
    [
        *(("cartpole", c) for c in ("qp-sqrt", "qp-family-balanced", "qp-probe-removed")),
        ("gridworld", "qp-spurious"),
    ],
)
def test_a_control_has_the_same_distances_with_or_without_a_matrix(make_trainer, name, condition):
    kept, drawn = (
        make_trainer("qp-anchored", on=repaired(name, most, condition)).learner.objective
        for most in (MAX_CLASSES, 0)
    )
    assert np.allclose(kept.test_distances(ROWS), drawn.test_distances(ROWS), atol=1e-5)
    assert np.allclose(kept.anchors, drawn.anchors, atol=2e-3)


def test_a_control_keeps_a_matrix_only_where_the_stored_pairs_have_one():
    """Version 1 always has one, and a checkpoint's fingerprint covers the control's own."""
    for most, kept in [(MAX_CLASSES, True), (None, False)]:
        assert repaired("cartpole", most, "qp-corrupted").supervision.pairs.has_matrix == kept


@pytest.mark.parametrize("condition", ["qp", "tr"])
def test_training_holds_the_stored_returns_and_no_copy(make_trainer, condition):
    data = data_of("cartpole")
    objective = make_trainer(condition, on=data).learner.objective
    largest = max(objective.buffers(), key=torch.numel)
    assert np.shares_memory(largest.numpy(), data.supervision.profiles.responses)


def test_another_device_computes_them_without_reading_a_value(make_trainer):
    data = data_for("cartpole", "qp-sqrt")
    objective = make_trainer("qp-sqrt", device="meta", static=True, on=data).learner.objective
    found = objective.test_distances(ROWS.to("meta"))
    assert found.is_meta and found.shape == (2, 7, 7)


def test_groups_fitted_to_a_sample_are_as_tight_as_those_of_all(monkeypatch):
    monkeypatch.setattr(pairing, "_FITTED", 150)
    profiles = data_of("cartpole").supervision.profiles
    distances = profiles.distances(range(300))
    few, every = (training_pairs(profiles, 4, 0, most).groups for most in (None, MAX_CLASSES))
    assert set(few) == set(range(4))
    assert np.array_equal(few, training_pairs(profiles, 4, 0).groups)
    within = [distances[groups[:, None] == groups].mean() for groups in (few, every)]
    assert within[0] < 1.15 * within[1] < distances.mean()


def test_pairs_of_scalar_returns_are_stored_with_no_matrix(tmp_path):
    pairs = data_of("cartpole").supervision.pairs
    save(tmp_path / "pairs.zarr", pairs, {})
    found = load(tmp_path / "pairs.zarr", TrainingPairs)
    assert not found.has_matrix and np.array_equal(found.groups, pairs.groups)


def test_what_needs_a_matrix_gets_one_or_is_refused(monkeypatch, data):
    s = data_of("cartpole").supervision
    found = with_matrix(s.pairs, s.profiles, "An export").distances
    assert np.allclose(found, s.profiles.distances(range(300)), atol=1e-6)
    monkeypatch.setattr(pairing, "MAX_CLASSES", 299)
    with pytest.raises(QpwmError, match=r"An export holds .* at most 299 of them, not 300"):
        with_matrix(s.pairs, s.profiles, "An export")
    with pytest.raises(QpwmError, match=r"spurious targets holds .* Lower histories.train"):
        TRANSFORMS["spurious"](data.supervision, sources_of("gridworld"))
