"""Structured belief distillation: Equation 7, its expectation taken exactly over the posterior."""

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
    """[M, B, 5] and points [V, 2] -> [M, B, V]"""
    mean, raw_scale, raw_correlation = outputs.split(2, dim=-1)
    scale, correlation = softplus(raw_scale) + MIN_SCALE, MAX_CORRELATION * raw_correlation.tanh()
    x, y = ((values - mean[..., None, :]) / scale[..., None, :]).unbind(-1)
    free = 1 - correlation.square()
    quadratic = (x.square() + y.square() - 2 * correlation * x * y) / free
    return (quadratic + free.log()) / 2 + scale.log().sum(-1, keepdim=True) + log(2 * pi)


def mixture_nll(outputs: Tensor, values: Tensor) -> Tensor:
    """[M, B, 3 x components] and points [V, 1] -> [M, B, V]"""
    logits, means, raw_scales = outputs[..., None, :].chunk(3, dim=-1)
    scales = softplus(raw_scales) + MIN_SCALE
    log_densities = -(((values - means) / scales).square() + log(2 * pi)) / 2 - scales.log()
    return -(logits.log_softmax(-1) + log_densities).logsumexp(-1)


def categorical_nll(outputs: Tensor, values: Tensor) -> Tensor:
    """[M, B, factors x categories] and categories [V, factors] -> [M, B, V]"""
    log_chances = outputs.unflatten(-1, (values.shape[1], -1)).log_softmax(-1)
    chosen = values[..., None] == torch.arange(log_chances.shape[-1], device=values.device)
    return -log_chances.flatten(-2) @ chosen.flatten(1).T.to(outputs.dtype)


class Head(NamedTuple):
    n_outputs: Callable[[np.ndarray], int]  # from the target's values
    nll: Callable[[Tensor, Tensor], Tensor]


HEADS = {
    "gaussian": Head(lambda _: 5, bivariate_gaussian_nll),
    "mixture": Head(lambda _: 3 * MIXTURE_COMPONENTS, mixture_nll),
    "categorical": Head(lambda values: values.shape[1] * int(values.max() + 1), categorical_nll),
}


class BeliefDistillation(Objective):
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
        nll = self._nll(self.head(latents), self.values)
        return {"auxiliary": (self.beliefs[rows] * nll).sum(-1).mean(-1)}
