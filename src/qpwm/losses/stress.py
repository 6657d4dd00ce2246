"""Our form of quotient preservation, which has no scale: the loss is the batch's squared IQD."""

import torch
from torch import Tensor, nn

from qpwm.losses.distances import squared_distances
from qpwm.losses.inputs import checked_batch

_COINCIDENT = 1e-12  # a squared distance, as a share of the batch's extent, that counts as 0
_COLLAPSED = 1e-12  # the least extent that is divided by, which bounds the gradient


def relative_distances(latents: Tensor) -> Tensor:
    """Compute the distances [..., B, B] of latents [..., B, Z], in units of the batch's extent.

    A collapsed batch gives exact zeros.
    """
    offsets = latents - latents[..., :1, :].detach()
    extent = offsets.detach().abs().amax((-2, -1), keepdim=True).clamp(min=_COLLAPSED)
    squares = squared_distances(offsets / extent)
    return squares.clamp(min=_COINCIDENT).sqrt() * (squares > _COINCIDENT)


def stress(distances: Tensor, test_distances: Tensor) -> Tensor:
    """Compute the squared IQD of latent distances z against test distances t, over pairs i < j.

    That is 1 - (sum z t)^2 / (sum z^2 sum t^2). It is found from the residuals of the best scale,
    which avoids cancellation.
    """
    z, t = distances.triu(1).flatten(-2), test_distances.triu(1).flatten(-2)
    scale = _safe_ratio((z * t).sum(-1), z.square().sum(-1))
    return _safe_ratio((scale[..., None] * z - t).square().sum(-1), t.square().sum(-1))


def _safe_ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Divide, so that 0 / 0 is 0 and has a finite gradient."""
    return numerator / (denominator + (denominator == 0))


class StressLoss(nn.Module):
    """The squared IQD of latents [B, Z] against test distances [B, B], over pairs i < j.

    It is 0 for a match at any scale, so it neither shrinks nor grows the latent. A collapsed batch
    scores 1, and one whose test distances are all 0 scores 0; neither has a gradient. It has no
    state, compiles as one graph, and keeps at least single precision under autocast, except in
    its compiled gradient on an Apple GPU.

    The latents may also be a recurrent state as torch returns it: [1, B, Z], or an LSTM's `(h, c)`,
    each [B, Z] or [layers, B, Z]. All its parts and layers together are the latent.

    The distances may be your own: a whole matrix or its upper triangle, finite, not negative, and 0
    on the diagonal. Rounding may move a squared distance by 2% of the largest. Malformed ones raise
    `QpwmError`. On a GPU, or under `torch.compile` or `torch.func`, they give NaN instead, since
    raising would stall the GPU or split the graph: call it uncompiled on the CPU to be told why.

    >>> StressLoss()(torch.tensor([[0.0], [2.0], [2.0]]), 1 - torch.eye(3))
    tensor(0.3333)
    """

    def forward(self, latents: Tensor, test_distances: Tensor) -> Tensor:
        """Compute the loss of one batch."""
        latents, targets = checked_batch(latents, test_distances)
        with torch.autocast(latents.device.type, enabled=False):
            return stress(relative_distances(latents).to(targets.dtype), targets)
