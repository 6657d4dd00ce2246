"""`StressLoss`, and what it shares with `QuotientLoss`."""

import sys

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from torch.testing import assert_close

from qpwm import QpwmError, QuotientLoss, StressLoss, iqd
from tests.reference.objectives import stress
from tests.running import in_full


def batch(seed=0, dtype=torch.float64):
    rng = np.random.default_rng(seed)
    latents, targets = rng.normal(size=(12, 5)), squareform(pdist(rng.random((12, 2)), "cityblock"))
    return torch.tensor(latents, dtype=dtype), torch.tensor(targets, dtype=dtype)


def with_gradient(loss, latents, targets):
    value = loss(latents := latents.clone().requires_grad_(), targets)
    return value.detach(), torch.autograd.grad(value, latents)[0]


@pytest.mark.parametrize("seed", range(5))
def test_it_is_the_batchs_iqd_squared_with_the_references_gradient(seed):
    latents, targets = batch(seed)
    latents[3] = latents[7]  # as two equal histories give
    ours = with_gradient(StressLoss(), latents, targets)
    assert_close(ours, with_gradient(stress, latents, targets))
    assert ours[0] == pytest.approx(iqd(pdist(latents), squareform(targets)).value ** 2)


@pytest.mark.parametrize("factor", [1e-9, 1e-3, 1e25])
def test_no_scale_changes_it_and_it_pulls_on_none(factor):
    latents, targets = batch(dtype=torch.float32)
    value, gradient = with_gradient(StressLoss(), latents, targets)
    scaled = with_gradient(StressLoss(), factor * latents, 40 * targets)
    assert_close((scaled[0], factor * scaled[1]), (value, gradient))
    assert abs((gradient * latents).sum()) < 1e-6 < gradient.abs().max()


def test_a_match_far_from_the_origin_scores_0():
    points = torch.arange(24.0).view(12, 2).square()
    assert 0 <= StressLoss()(points + 1e6, squareform(pdist(points))) < 1e-9


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("collapsed", "alike", "expected"), [(True, False, 1), (False, True, 0), (True, True, 0)]
)
def test_a_collapse_and_targets_of_0_have_a_gradient_of_0(dtype, collapsed, alike, expected):
    latents, targets = batch(dtype=dtype)
    latents = torch.full_like(latents, 0.7) if collapsed else latents
    value, gradient = with_gradient(StressLoss(), latents, targets * (not alike))
    assert value == expected and torch.equal(gradient, torch.zeros_like(gradient))


def test_the_gradient_is_finite_next_to_a_collapse():
    latents, targets = batch(dtype=torch.float32)
    for size in (1e-13, 1e-17, 1e-30, 1e-44):
        value, gradient = with_gradient(StressLoss(), size * latents, targets)
        assert 0 <= value <= 1 and gradient.isfinite().all()


def test_a_nan_is_not_hidden():
    latents, targets = batch()
    latents[4, 0] = torch.nan
    assert StressLoss()(latents, targets).isnan()


@pytest.mark.parametrize("make", [StressLoss, QuotientLoss])
@pytest.mark.parametrize("backend", [None, "aot_eager", *in_full("inductor")])
def test_autocast_and_compiling_cost_no_precision(make, backend):
    latents, targets = batch(dtype=torch.float32)
    expected = with_gradient(make(), latents, targets)
    torch.compiler.reset()
    loss = torch.compile(make(), fullgraph=True, backend=backend) if backend else make()

    def autocast(*both):
        with torch.autocast("cpu", torch.bfloat16):
            return loss(*both)

    assert_close(with_gradient(autocast, latents, targets), expected)
    plain = torch.compile(make(), fullgraph=True, backend=backend) if backend else make()
    assert_close(with_gradient(plain, latents, targets), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a C++ compiler with OpenMP")
def test_inductor_gives_the_right_gradient():
    """With AVX2's 8 lanes it once got that of a diagonal wrong: for 12 latents, but not for 8."""
    latents, targets = batch(dtype=torch.float32)
    torch.compiler.reset()
    avx2 = {"cpp.simdlen": 256, "cpp.vec_isa_ok": True}  # the second saves trial compilations
    compiled = torch.compile(StressLoss(), fullgraph=True, options=avx2)
    expected = with_gradient(StressLoss(), latents, targets)
    assert_close(with_gradient(compiled, latents, targets), expected)


def test_it_takes_arrays_and_names_a_wrong_shape():
    latents, targets = batch()
    assert StressLoss()(latents.numpy(), targets.tolist()) == StressLoss()(latents, targets)
    with pytest.raises(QpwmError, match=r"need test distances of \[12, 12\], not \[66\]"):
        StressLoss()(latents, squareform(targets))
