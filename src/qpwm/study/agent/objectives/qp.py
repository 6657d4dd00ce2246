"""The objective `qp` and its variants: `QuotientLoss` for a stack of seeds."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from qpwm.losses.quotient import SCALE_RANGE, euclidean, quotient_loss
from qpwm.study.agent.objectives.objective import (
    PairObjective,
    ShuffledPairs,
    Supervision,
    manhattan,
)
from qpwm.study.config.settings import TrainingConfig


class QuotientPreservation(PairObjective):
    """QP, which makes the latents' distances, times a running scale, match the test distances."""

    scale: Tensor
    clip = SCALE_RANGE

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.register_buffer("scale", torch.ones(len(rngs)))

    def distances(self, latents: Tensor) -> Tensor:
        """Compute the Euclidean distances [M, B, B] between the batch's latents."""
        return euclidean(latents)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute Equation 6, moving the scale if in training, and report that scale too."""
        distances, targets = self.distances(latents), self.targets(rows, uniforms)
        loss, fitted = quotient_loss(distances, targets, self.scale, self.training, self.clip)
        clipped = (self.scale <= self.clip[0]) | (self.scale >= self.clip[1])
        return {
            "auxiliary": loss,
            "scale": self.scale,
            "fitted_scale": fitted,
            "scale_clipped": clipped.to(loss.dtype),
        }


class Unclipped(QuotientPreservation):
    """The control in which QP's scale has no limits."""

    clip = 0.0, torch.inf


class Shuffled(ShuffledPairs, QuotientPreservation):
    """The control in which QP's target distances go to the wrong pairs."""


class Manhattan(QuotientPreservation):
    """QP on the latents' L1 distances."""

    def distances(self, latents: Tensor) -> Tensor:
        """Compute L1 distances over the root of Z, so that the scale's limits still suit them."""
        return manhattan(latents) / latents.shape[-1] ** 0.5
