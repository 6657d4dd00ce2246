"""Structured belief distillation: Equation 7, its expectation taken exactly over the posterior."""

from collections.abc import Callable, Sequence
from math import log, pi
from typing import NamedTuple

from torch import Generator, Tensor
from torch.nn.functional import softplus

from qpwm.models.layers import MLP
from qpwm.objectives.objective import HEAD_WIDTH, Objective, Supervision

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


class Head(NamedTuple):
    n_outputs: int
    nll: Callable[[Tensor, Tensor], Tensor]


HEADS = {"gaussian": Head(5, bivariate_gaussian_nll)}


class BeliefDistillation(Objective):
    beliefs: Tensor
    values: Tensor

    def __init__(self, rngs: Sequence[Generator], latent: int, targets: Supervision) -> None:
        super().__init__(rngs, latent, targets)
        self.keep("beliefs", targets.beliefs)
        self.keep("values", targets.belief_target.values)
        n_outputs, self._nll = HEADS[targets.belief_target.head]
        self.head = MLP(rngs, latent, HEAD_WIDTH, n_outputs)

    def forward(self, latents: Tensor, rows: Tensor) -> dict[str, Tensor]:
        nll = self._nll(self.head(latents), self.values)
        return {"auxiliary": (self.beliefs[rows] * nll).sum(-1).mean(-1)}
