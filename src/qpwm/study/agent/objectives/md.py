"""Metric decoding: a symmetric pair decoder predicts the test distance (appendix G)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.autograd.function import once_differentiable

from qpwm.study.agent.models.devices import on_threads
from qpwm.study.agent.models.layers import MLP, Linear, take
from qpwm.study.agent.objectives.objective import PairObjective, Supervision
from qpwm.study.config.settings import TrainingConfig

_PAIRS_AT_ONCE = 2048  # few enough that a block's activations stay in a CPU's cache


class MetricDecoding(PairObjective):
    """A 3Z -> Z -> Z -> 1 MLP on (z_i + z_j, z_i * z_j, |z_i - z_j|)."""

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        latent = config.model.latent
        self.first = Linear(rngs, 3 * latent, latent)
        self.rest = MLP(rngs, latent, latent, 1)

    def decoded(self, latents: Tensor, pairs: Tensor) -> Iterator[Tensor]:
        """The predicted distances of pairs [2, P] of latents [M, B, Z], in blocks [M, some]."""
        own, others = self._first_layer(latents)
        w_product, w_gap = others.chunk(2, dim=1)
        for i, j in pairs.split(_PAIRS_AT_ONCE, dim=1):
            both = i.expand(len(latents), -1), j.expand(len(latents), -1)
            z_i, z_j = take(latents, both[0]), take(latents, both[1])
            hidden = take(own, both[0]) + take(own, both[1])
            hidden = hidden.baddbmm_(z_i * z_j, w_product).baddbmm_((z_i - z_j).abs(), w_gap)
            yield self.rest(hidden.relu_()).squeeze(-1)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        pairs = torch.triu_indices(rows.shape[1], rows.shape[1], 1, device=rows.device)
        targets = self.test_distances(rows)[:, pairs[0], pairs[1]]
        if self.fused:
            own, weights = self._first_layer(latents)
            total = _SquaredError.apply(
                pairs, targets, latents, own, weights, *self.rest.parameters()
            )
        else:
            blocks = zip(
                self.decoded(latents, pairs), targets.split(_PAIRS_AT_ONCE, 1), strict=True
            )
            total = sum((decoded - target).square().sum(-1) for decoded, target in blocks)
        return {"auxiliary": total / pairs.shape[1]}

    def _first_layer(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """It is linear in z_i + z_j, so that third is computed per history. Also the other two."""
        w_sum, others = self.first.weight.tensor_split([latents.shape[-1]], dim=1)
        return torch.baddbmm(self.first.bias / 2, latents, w_sum), others


class _SquaredError(torch.autograd.Function):
    """By the CPU's kernels, which find the gradient as they go and so keep no activations."""

    @staticmethod
    def forward(ctx: Any, pairs: Tensor, *stacks: Tensor) -> Tensor:
        from qpwm.study.fast.kernels.decoding import squared_error

        arrays = (stack.detach().contiguous().numpy() for stack in stacks)
        totals, ctx.halves = zip(
            *on_threads(partial(squared_error, pairs.numpy()), *arrays), strict=True
        )
        return torch.tensor(totals)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_totals: Tensor) -> tuple[Tensor | None, ...]:
        halves = (torch.from_numpy(np.stack(half)) for half in zip(*ctx.halves, strict=True))
        return None, None, *(half.mul_(2 * d_totals[:, None, None]) for half in halves)
