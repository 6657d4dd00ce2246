"""QP at each batch's own best scale: no average that starts at 1, and no clip."""

import torch
from torch import Tensor


def loss(latents: Tensor, test_distances: Tensor) -> Tensor:
    i, j = torch.triu_indices(len(latents), len(latents), 1, device=latents.device)
    distances = torch.pdist(latents)
    with torch.no_grad():
        scale = distances @ test_distances[i, j] / distances.square().sum()
    return (scale * distances - test_distances[i, j]).square().mean()
