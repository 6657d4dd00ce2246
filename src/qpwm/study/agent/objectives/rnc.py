"""Response-neighbourhood contrast: multi-positive InfoNCE on raw latents (appendix G)."""

import torch
from torch import Tensor

from qpwm.losses.distances import squared_distances
from qpwm.study.agent.objectives.objective import PairObjective

NEIGHBOURHOOD = 0.2
TEMPERATURE = 0.1


class ResponseNeighbourhoodContrast(PairObjective):
    """RNC, which pulls together the latents of histories that are near in test distance."""

    temperature = TEMPERATURE

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute InfoNCE with each history's neighbours as positives, skipping any with none."""
        itself = torch.eye(rows.shape[1], dtype=torch.bool, device=rows.device)
        positive = (self.test_distances(rows) < NEIGHBOURHOOD) & ~itself
        similarity = -squared_distances(latents) / self.temperature
        similarity = similarity.masked_fill(itself, -torch.inf)
        surprise = torch.where(positive, -similarity.log_softmax(-1), 0)
        n_positives = positive.sum(-1)
        per_anchor = surprise.sum(-1) / n_positives.clamp(min=1)
        return {"auxiliary": per_anchor.sum(-1) / (n_positives > 0).sum(-1).clamp(min=1)}


class WarmContrast(ResponseNeighbourhoodContrast):
    """Our RNC, with a temperature so high that the latent need not shrink to suit it."""

    temperature = 10
