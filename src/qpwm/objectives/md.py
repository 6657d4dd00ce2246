"""Metric decoding: a symmetric pair decoder predicts the test distance (appendix G)."""

from collections.abc import Iterator, Sequence

import torch
from torch import Generator, Tensor

from qpwm.config.settings import TrainingConfig
from qpwm.models.layers import MLP, Linear, take
from qpwm.objectives.objective import PairObjective, Supervision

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
        w_sum, w_product, w_gap = self.first.weight.chunk(3, dim=1)
        # The first layer is linear in z_i + z_j, so that third of it is computed per history.
        own = torch.baddbmm(self.first.bias / 2, latents, w_sum)
        for i, j in pairs.split(_PAIRS_AT_ONCE, dim=1):
            both = i.expand(len(latents), -1), j.expand(len(latents), -1)
            z_i, z_j = take(latents, both[0]), take(latents, both[1])
            hidden = take(own, both[0]) + take(own, both[1])
            hidden = hidden.baddbmm_(z_i * z_j, w_product).baddbmm_((z_i - z_j).abs(), w_gap)
            yield self.rest(hidden.relu_()).squeeze(-1)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        pairs = torch.triu_indices(rows.shape[1], rows.shape[1], 1, device=rows.device)
        targets = self.test_distances(rows)[:, pairs[0], pairs[1]].split(_PAIRS_AT_ONCE, dim=1)
        total = latents.new_zeros(len(latents))
        for decoded, target in zip(self.decoded(latents, pairs), targets, strict=True):
            total = total + (decoded - target).square().sum(-1)
        return {"auxiliary": total / pairs.shape[1]}
