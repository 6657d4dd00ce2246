"""A method of one's own: keep only the order of the test distances, as seen from each history."""

import torch
from torch import nn


class Ranking(nn.Module):
    """A triplet loss: of two histories, the nearer in test distance should be the nearer latent."""

    def __init__(self, latent_size):
        super().__init__()
        self.projection = nn.Linear(latent_size, 16)

    def forward(self, latents, test_distances):
        points = self.projection(latents)
        distances = (points[:, None] - points).norm(dim=-1)
        rivals = torch.randperm(len(latents), device=latents.device)
        nearer = test_distances < test_distances[:, rivals]
        violations = (1 + distances - distances[:, rivals]).relu()
        return (violations * nearer).sum() / nearer.sum().clamp(min=1)
