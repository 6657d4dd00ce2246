"""Response-neighbourhood contrast: multi-positive InfoNCE on raw latents (appendix G)."""

import torch
from torch import Tensor

from qpwm.losses.distances import squared_distances
from qpwm.study.agent.objectives.objective import PairObjective

NEIGHBOURHOOD = 0.2
TEMPERATURE = 0.1


class ResponseNeighbourhoodContrast(PairObjective):
    temperature = TEMPERATURE

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        itself = torch.eye(rows.shape[1], dtype=torch.bool, device=rows.device)
        positive = (self.test_distances(rows) < NEIGHBOURHOOD) & ~itself
        similarity = -squared_distances(latents) / self.temperature
        similarity = similarity.masked_fill(itself, -torch.inf)
        surprise = torch.where(positive, -similarity.log_softmax(-1), 0)
        n_positives = positive.sum(-1)
        per_anchor = surprise.sum(-1) / n_positives.clamp(min=1)
        return {"auxiliary": per_anchor.sum(-1) / (n_positives > 0).sum(-1).clamp(min=1)}


class WarmContrast(ResponseNeighbourhoodContrast):
    """Ours: the temperature is near a plain latent's squared distances, so it need not shrink."""

    temperature = 10
