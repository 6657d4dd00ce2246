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
    scale: Tensor
    clip = SCALE_RANGE

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.register_buffer("scale", torch.ones(len(rngs)))

    def distances(self, latents: Tensor) -> Tensor:
        return euclidean(latents)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        both = self.distances(latents), self.targets(rows, uniforms)
        loss, fitted = quotient_loss(*both, self.scale, self.training, self.clip)
        clipped = (self.scale <= self.clip[0]) | (self.scale >= self.clip[1])
        return {
            "auxiliary": loss,
            "scale": self.scale,
            "fitted_scale": fitted,
            "scale_clipped": clipped.to(loss.dtype),
        }


class Unclipped(QuotientPreservation):
    clip = 0.0, torch.inf


class Shuffled(ShuffledPairs, QuotientPreservation):
    pass


class Manhattan(QuotientPreservation):
    """Aligns L1 distances, over the root of Z so that the scale's clip means as much as before."""

    def distances(self, latents: Tensor) -> Tensor:
        return manhattan(latents) / latents.shape[-1] ** 0.5
