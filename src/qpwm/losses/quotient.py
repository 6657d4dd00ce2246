"""Quotient preservation: Equation 6, with the scale of appendix F."""

import torch
from torch import Tensor, nn

from qpwm.losses.distances import squared_distances
from qpwm.losses.inputs import checked_batch

SCALE_DECAY = 0.99
SCALE_RANGE = 0.1, 10.0
_MIN_SQUARED_DISTANCE = 1e-12  # keeps the distance's gradient finite where two latents coincide
_NEGLIGIBLE = 1e-10  # a mean squared distance too small to fit a scale to


def euclidean(latents: Tensor) -> Tensor:
    """Compute the distances [..., B, B] between latents [..., B, Z], with a finite gradient."""
    return squared_distances(latents).clamp(min=_MIN_SQUARED_DISTANCE).sqrt()


def quotient_loss(
    distances: Tensor,
    test_distances: Tensor,
    scale: Tensor,
    adapt: bool,
    clip: tuple[float, float] = SCALE_RANGE,
) -> tuple[Tensor, Tensor]:
    """Compute Equation 6, the mean of (scale * distance - test distance)^2 over pairs i < j.

    It returns that loss, and the scale that fits this batch best. With `adapt` it first moves
    `scale` towards that fit, in place and within `clip`.
    """
    n_pairs = distances.shape[-1] * (distances.shape[-1] - 1) // 2
    distances, targets = distances.triu(1), test_distances.triu(1)
    with torch.no_grad():
        spread = distances.square().sum((-2, -1))
        fitted = (distances * targets).sum((-2, -1)) / spread
        fitted = torch.where((spread > _NEGLIGIBLE * n_pairs) & fitted.isfinite(), fitted, scale)
        if adapt:
            scale.copy_((scale + (1 - SCALE_DECAY) * (fitted - scale)).clamp(*clip))
    errors = scale.clone()[..., None, None] * distances - targets
    return errors.square().sum((-2, -1)) / n_pairs, fitted


class QuotientLoss(nn.Module):
    """The paper's loss, which aligns latents [B, Z] with test distances [B, B].

    It is the mean of `(c |z_i - z_j| - d_ij)^2` over pairs i < j, and takes what `StressLoss` does.
    In training mode each call moves c toward the batch's best fit, within [.1, 10], with no
    gradient. c is the buffer `scale`, so save this module's `state_dict()` with your model. If the
    loss is compiled, call `eval()` before you validate under `torch.inference_mode()`.

    While c is above the best fit, as it is at first, the loss also shrinks the latent. If `scale`
    stays at .1, scale your latents down.
    """

    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(()))

    def forward(self, latents: Tensor, test_distances: Tensor) -> Tensor:
        """Compute the loss of one batch and, in training mode, move the scale."""
        latents, targets = checked_batch(latents, test_distances)
        scale = self.scale
        if (scale.device, scale.dtype) != (targets.device, targets.dtype):
            # A buffer made in inference mode could never be trained. Compiling drops this guard,
            # so validation, which comes first in Lightning, keeps nothing either.
            with torch.inference_mode(False):
                scale = scale.to(targets.device, targets.dtype)
            if self.training:
                self.scale = scale
        with torch.autocast(latents.device.type, enabled=False):
            distances = euclidean(latents).to(targets.dtype)
            return quotient_loss(distances, targets, scale, self.training)[0]
