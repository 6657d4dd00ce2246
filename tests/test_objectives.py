import pytest
import torch

from qpwm import QpwmError, QuotientLoss
from qpwm.study.agent.models.layers import generators
from qpwm.study.agent.objectives import load_objective
from qpwm.study.agent.objectives.soft_sort import soft_sort
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import ModelSettings, TrainingConfig
from qpwm.study.config.suite import SUITE
from tests.conftest import data_of
from tests.reference import objectives as plain


def at_width(name, latent, data):
    settings = load_settings()
    recipe = TrainingConfig(
        settings.definitions[name], ModelSettings(latent, 0, 1), settings.training
    )
    return load_objective(name)(generators([0], "test"), recipe, data.supervision)


def test_heads_have_the_published_sizes(data):
    for name, outputs in {"bds": 5, "ph": 2}.items():
        shapes = [layer.weight.shape[1:] for layer in at_width(name, 256, data).head]
        assert shapes == [(256, 128), (128, outputs)]
    assert sum(p.numel() for p in at_width("md", 256, data).parameters()) == 262_913
    assert not [*at_width("qp", 256, data).parameters(), *at_width("rnc", 256, data).parameters()]


@pytest.mark.parametrize(
    ("name", "outputs"), list(zip(SUITE, [400, 200, 1500, 400, 200, 300], strict=True))
)
def test_tr_has_the_published_outputs(name, outputs):
    shapes = [layer.weight.shape[1:] for layer in at_width("tr", 256, data_of(name)).head]
    assert shapes == [(256, 128), (128, outputs)]


@pytest.mark.parametrize("spread", [0.1, 3, 30])
def test_the_soft_sort_and_its_gradient_equal_the_reference(float64, spread):
    values, weights = torch.randn(2, 40, 7, generator=torch.Generator().manual_seed(0))
    values = (spread * values).requires_grad_()
    ours, theirs = soft_sort(values, 1.0), plain.soft_sort(values, 1.0)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x, values, weights) for x in (ours, theirs)))
    assert torch.equal(ours, values.sort().values) == (spread < 1)


def test_the_soft_sort_by_hand():
    # The sum is kept, and no gap is wider than 1 / strength.
    assert soft_sort(torch.tensor([[5.0, 0.0, 0.5]]), 1.0)[0].tolist() == pytest.approx(
        [5 / 6, 11 / 6, 17 / 6]
    )


def test_trs_null_learns_nothing_from_the_batchs_own_histories(data):
    null, latents = at_width("tr-shuffled", 4, data), torch.randn(1, 64, 4)
    uniforms = torch.rand(1, null.n_uniforms)
    first, second = (torch.arange(64)[None] + start for start in (0, 100))
    assert null(latents, first, uniforms) == null(latents, second, uniforms)
    assert null.regression(latents, first, None) != null.regression(latents, second, None)


def test_rnc_ignores_anchors_without_positives(data):
    rnc = at_width("rnc", 1, data)
    distances = rnc.test_distances(torch.arange(300)[None])[0, 0]
    far = int(distances.argmax())
    latents = torch.tensor([[[0.0], [0.0], [0.1]]], requires_grad=True)
    # Two anchors each have one positive at distance 0 and one negative at distance .1.
    expected = torch.log(1 + torch.exp(torch.tensor(-(0.1**2) / 0.1)))
    assert torch.allclose(rnc(latents, torch.tensor([[0, 0, far]]), None)["auxiliary"], expected)
    none = rnc(latents[:, 1:], torch.tensor([[0, far]]), None)["auxiliary"]
    assert none == 0 and not torch.autograd.grad(none, latents)[0].any()


def test_quotient_loss_is_equation_6_by_hand():
    loss, latents = QuotientLoss(), torch.tensor([[0.0, 0.0], [3.0, 4.0]], requires_grad=True)
    value = loss(latents, torch.tensor([[0, 1.0], [1.0, 0]]))
    c = 0.99 * 1 + 0.01 * (1 / 5)
    assert loss.state_dict()["scale"].item() == pytest.approx(c)
    assert value.item() == pytest.approx((5 * c - 1) ** 2)
    value.backward()  # with c held fixed
    assert latents.grad[1].tolist() == pytest.approx([2 * (5 * c - 1) * c * x for x in (0.6, 0.8)])


@pytest.mark.parametrize(("best", "settles_at"), [(0.01, 0.1), (3, 3), (100, 10)])
def test_the_scale_follows_the_fit_within_its_clip(best, settles_at):
    loss, latents = QuotientLoss(), torch.arange(8.0).view(4, 2)
    for _ in range(800):
        loss(latents, best * torch.cdist(latents, latents))
    assert loss.scale.item() == pytest.approx(settles_at, rel=1e-3)


def test_evaluation_mode_and_a_collapsed_batch_leave_the_scale_alone():
    loss, targets = QuotientLoss(), 1 - torch.eye(4)
    collapsed = torch.full((4, 3), 0.7, requires_grad=True)
    loss(collapsed, targets).backward()
    assert collapsed.grad.isfinite().all()
    loss.eval()(torch.arange(12.0).view(4, 3), targets.numpy())
    assert loss.scale == 1


def test_one_bad_batch_does_not_spoil_the_scale():
    loss, latents = QuotientLoss().half(), torch.arange(12.0).view(4, 3)
    assert loss(torch.nan * latents, 1 - torch.eye(4)).isnan()
    assert loss(latents, (1 - torch.eye(4)).tolist()).isfinite()
    assert loss.scale.dtype == torch.float32


def test_it_can_be_called_twice_before_one_backward_pass():
    loss, latents = QuotientLoss(), torch.arange(12.0).view(4, 3).requires_grad_()
    (loss(latents, 1 - torch.eye(4)) + loss(latents, 1 - torch.eye(4))).backward()
    assert latents.grad.any()


@pytest.mark.parametrize(("latents", "targets"), [((4,), (4, 4)), ((1, 3), (1, 1)), ((4, 3), (6,))])
def test_wrong_shapes_are_refused(latents, targets):
    with pytest.raises(QpwmError, match=r"not \["):
        QuotientLoss()(torch.ones(latents), torch.ones(targets))
