"""Metric decoding: a symmetric pair decoder predicts the test distance (appendix G)."""

from collections.abc import Iterator, Sequence

import torch
from torch import Generator, Tensor

from qpwm.study.agent.models.layers import MLP, Linear, take
from qpwm.study.agent.objectives.objective import PairObjective, Supervision
from qpwm.study.config.settings import TrainingConfig

_PAIRS_AT_ONCE = 2048  # few enough that a block's activations stay in a CPU's cache


class MetricDecoding(PairObjective):
    """MD, in which an MLP predicts two histories' test distance from their latents.

    It is 3Z -> Z -> Z -> 1, on (z_i + z_j, z_i * z_j, |z_i - z_j|).
    """

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        latent = config.model.latent
        self.first = Linear(rngs, 3 * latent, latent)
        self.rest = MLP(rngs, latent, latent, 1)

    def decoded(self, latents: Tensor, pairs: Tensor) -> Iterator[Tensor]:
        """Predict the test distances of pairs [2, P] of latents [M, B, Z], a block at a time."""
        shares, pair_weights = self.split_first_layer(latents)
        w_product, w_gap = pair_weights.chunk(2, dim=1)
        for block in pairs.split(_PAIRS_AT_ONCE, dim=1):
            i, j = (rows.expand(len(latents), -1) for rows in block)
            z_i, z_j = take(latents, i), take(latents, j)
            hidden = take(shares, i) + take(shares, j)
            hidden = hidden.baddbmm_(z_i * z_j, w_product).baddbmm_((z_i - z_j).abs(), w_gap)
            yield self.rest(hidden.relu_()).squeeze(-1)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute the decoder's mean squared error over all pairs of the batch."""
        pairs, targets = self.pairs_and_targets(rows)
        blocks = zip(self.decoded(latents, pairs), targets.split(_PAIRS_AT_ONCE, 1), strict=True)
        errors = ((decoded - target).square().sum(-1) for decoded, target in blocks)
        total = sum(errors, start=targets.new_zeros(len(targets)))
        return {"auxiliary": total / pairs.shape[1]}

    def pairs_and_targets(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """List a batch's pairs i < j as [2, P], with their test distances [M, P]."""
        pairs = torch.triu_indices(rows.shape[1], rows.shape[1], 1, device=rows.device)
        return pairs, self.test_distances(rows)[:, pairs[0], pairs[1]]

    def split_first_layer(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Return each latent's share of the first layer's output, and the weights left to apply.

        The layer is linear in z_i + z_j, so that part is computed once per history and not once
        per pair. The weights left are those of z_i * z_j and |z_i - z_j|.
        """
        w_sum, pair_weights = self.first.weight.tensor_split([latents.shape[-1]], dim=1)
        return torch.baddbmm(self.first.bias / 2, latents, w_sum), pair_weights
