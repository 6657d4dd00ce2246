import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

from qpwm import QpwmError, iqd


@pytest.mark.parametrize("seed", range(20))
def test_the_closed_form_is_the_minimum_of_equation_4(seed):
    z, t = np.random.default_rng(seed).exponential([[3], [1]], (2, 50))
    best = minimize_scalar(lambda c: np.sqrt(np.sum((c * z - t) ** 2) / np.sum(t**2)), (0, 1))
    assert iqd(z, t) == pytest.approx((best.fun, best.x), rel=1e-6)
    assert 0 < iqd(z, t).value < 1


def test_the_ends_of_the_range():
    assert iqd([2, 4, 6], [1, 2, 3]) == pytest.approx((0, 0.5))
    assert iqd([0, 0, 0], [1, 2, 3]) == (1, 0)
    assert iqd([1, 0], [0, 1]) == (1, 0)


@pytest.mark.parametrize("factor", [1e-200, 0.3, 1e200])
def test_similarity_transformations_change_nothing(factor):
    rng = np.random.default_rng(0)
    latents, t = rng.normal(size=(20, 5)), rng.random(190)
    moved = latents @ ortho_group.rvs(5, random_state=rng) + rng.normal(size=5)
    value, scale = iqd(pdist(latents), t)
    assert iqd(factor * pdist(moved), t) == pytest.approx((value, scale / factor))


def test_the_three_points_of_appendix_c4():
    points = np.array([[0, 0], [1, 0], [0, 1]])
    assert iqd(pdist(points), pdist(points)).value == pytest.approx(0)
    stretched = iqd(pdist(points @ np.diag([2, 1])), pdist(points))
    product = 2 + 1 + np.sqrt(10)  # of (2, 1, sqrt 5) and (1, 1, sqrt 2)
    assert stretched == pytest.approx((np.sqrt(1 - product**2 / (10 * 4)), product / 10))


def test_tensors_give_what_arrays_give():
    z = torch.tensor([1, 2, 4], dtype=torch.bfloat16, requires_grad=True)
    assert iqd(z, torch.tensor([1, 3, 3])) == iqd([1, 2, 4], [1, 3, 3])


@pytest.mark.parametrize(
    ("z", "t", "message"),
    [
        ([1, 2], [1], "same pairs"),
        ([1, np.nan], [1, 2], r"NaN or infinite value at \[1\]"),
        ([1, -2], [1, 2], "negative"),
        ([1, 2], [0, 0], "every test distance is 0"),
        ([], [], "empty"),
        (["a"], [1], "numbers"),
    ],
)
def test_bad_input_names_its_cause(z, t, message):
    with pytest.raises(QpwmError, match=message):
        iqd(z, t)
