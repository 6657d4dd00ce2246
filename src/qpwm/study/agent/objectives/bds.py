"""Structured belief distillation (BD-S): Equation 7, with an exact expectation over the belief."""

from collections.abc import Callable, Sequence
from math import log, pi
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

from qpwm.study.agent.models.layers import MLP
from qpwm.study.agent.objectives.objective import (
    HEAD_WIDTH,
    MIXTURE_COMPONENTS,
    Objective,
    Supervision,
)
from qpwm.study.config.settings import TrainingConfig

# A posterior on one point, or on a line, would otherwise drive the likelihood to infinity.
MIN_SCALE = 0.1
MAX_CORRELATION = 0.99


def bivariate_gaussian_nll(outputs: Tensor, values: Tensor) -> Tensor:
    """Compute the negative log-likelihood [M, B, V] of points [V, 2] under 2-D Gaussians.

    `outputs` [M, B, 5] are each Gaussian's two means, two raw scales and raw correlation.
    """
    mean, raw_scale, raw_correlation = outputs.split(2, dim=-1)
    scale, correlation = softplus(raw_scale) + MIN_SCALE, MAX_CORRELATION * raw_correlation.tanh()
    x, y = ((values - mean[..., None, :]) / scale[..., None, :]).unbind(-1)
    unexplained = 1 - correlation.square()
    quadratic = (x.square() + y.square() - 2 * correlation * x * y) / unexplained
    return (quadratic + unexplained.log()) / 2 + scale.log().sum(-1, keepdim=True) + log(2 * pi)


def mixture_nll(outputs: Tensor, values: Tensor) -> Tensor:
    """Compute the negative log-likelihood [M, B, V] of numbers [V, 1] under Gaussian mixtures.

    `outputs` [M, B, 3 x components] are each mixture's logits, means and raw scales.
    """
    logits, means, raw_scales = outputs[..., None, :].chunk(3, dim=-1)
    scales = softplus(raw_scales) + MIN_SCALE
    log_densities = -(((values - means) / scales).square() + log(2 * pi)) / 2 - scales.log()
    return -(logits.log_softmax(-1) + log_densities).logsumexp(-1)


def categorical_nll(outputs: Tensor, values: Tensor) -> Tensor:
    """Compute the negative log-likelihood [M, B, V] of categories [V, factors].

    `outputs` [M, B, factors x categories] are logits, and the factors are independent.
    """
    log_chances = outputs.unflatten(-1, (values.shape[1], -1)).log_softmax(-1)
    chosen = values[..., None] == torch.arange(log_chances.shape[-1], device=values.device)
    return -log_chances.flatten(-2) @ chosen.flatten(1).T.to(outputs.dtype)


class BeliefHead(NamedTuple):
    """A family of distributions for BD-S to predict: its number of parameters, and its loss."""

    n_outputs: Callable[[np.ndarray], int]  # from the target's values
    nll: Callable[[Tensor, Tensor], Tensor]


HEADS = {
    "gaussian": BeliefHead(lambda _: 5, bivariate_gaussian_nll),
    "mixture": BeliefHead(lambda _: 3 * MIXTURE_COMPONENTS, mixture_nll),
    "categorical": BeliefHead(
        lambda values: values.shape[1] * int(values.max() + 1), categorical_nll
    ),
}


class BeliefDistillation(Objective):
    """BD-S, in which a head on the latent predicts the posterior over the hidden variable."""

    beliefs: Tensor
    values: Tensor

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.keep("beliefs", targets.beliefs)
        self.keep("values", targets.belief_target.values)
        n_outputs, self._nll = HEADS[targets.belief_target.head]
        self.head = MLP(
            rngs, config.model.latent, HEAD_WIDTH, n_outputs(targets.belief_target.values)
        )

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute the cross-entropy from each history's true belief to the predicted one."""
        nll = self._nll(self.head(latents), self.values)
        return {"auxiliary": (self.beliefs[rows] * nll).sum(-1).mean(-1)}
