"""The five objectives as the paper words them, for one model."""

import torch
from torch import nn
from torch.distributions import MultivariateNormal
from torch.nn.functional import cross_entropy, softplus

from tests.reference.model import mlp


class Objective(nn.Module):
    def __init__(self, name, latent, supervision):
        super().__init__()
        self.name, self.supervision, self.scale = name, supervision, 1.0
        sizes = {
            "md": (3 * latent, latent, latent, 1),
            "tr": (latent, 128, supervision.responses[0].size),
            "bds": (latent, 128, 5),
        }
        self.head = mlp(*sizes.get(name, ()))

    def forward(self, z, rows):
        return getattr(self, self.name)(z, rows)

    def distances(self, z, rows):
        classes = self.supervision.pairs.classes[rows]
        return z.new_tensor(self.supervision.pairs.distances[classes][:, classes])

    def qp(self, z, rows):
        i, j = torch.triu_indices(len(z), len(z), 1)
        d_z, d_t = torch.pdist(z), self.distances(z, rows)[i, j]
        fitted = ((d_z * d_t).sum() / d_z.square().sum()).item()
        self.scale = min(max(0.99 * self.scale + 0.01 * fitted, 0.1), 10)
        return (self.scale * d_z - d_t).square().mean()

    def md(self, z, rows):
        i, j = torch.triu_indices(len(z), len(z), 1)
        z_i, z_j = z.index_select(0, i), z.index_select(0, j)
        decoded = self.head(torch.cat([z_i + z_j, z_i * z_j, (z_i - z_j).abs()], dim=1))[:, 0]
        return (decoded - self.distances(z, rows)[i, j]).square().mean()

    def tr(self, z, rows):
        responses = z.new_tensor(self.supervision.responses[rows])
        return cross_entropy(self.head(z).view(len(z), -1, responses.shape[1]), responses.mT)

    def bds(self, z, rows):
        outputs = self.head(z)
        sx, sy = (softplus(outputs[:, 2:4]) + 0.1).unbind(1)
        shared = 0.99 * outputs[:, 4].tanh() * sx * sy
        covariance = torch.stack([sx * sx, shared, shared, sy * sy], dim=1).view(-1, 2, 2)
        values = z.new_tensor(self.supervision.belief_target.values)
        density = MultivariateNormal(outputs[:, :2], covariance).log_prob(values[:, None]).T
        beliefs = z.new_tensor(self.supervision.beliefs[rows])
        return -(beliefs * density).sum(1).mean()

    def rnc(self, z, rows):
        others = ~torch.eye(len(z), dtype=torch.bool)
        positive = (self.distances(z, rows) < 0.2)[others].view(len(z), -1)
        similarity = (-torch.cdist(z, z).square() / 0.1)[others].view(len(z), -1)
        anchors = positive.any(1)
        log_p, positive = similarity.log_softmax(1)[anchors], positive[anchors]
        return -((log_p * positive).sum(1) / positive.sum(1)).mean()
