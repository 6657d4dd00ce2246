"""The five objectives as the paper words them, for one model."""

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal, Normal
from torch.nn.functional import cross_entropy, softplus

from tests.reference.model import mlp


def soft_sort(values, strength):
    """By the min-max formula of isotonic regression: the least of the greatest block means."""
    n = values.shape[-1]
    ramp = torch.arange(n) / strength
    excess = values.sort().values - ramp
    fitted = [
        torch.stack(
            [
                torch.stack([excess[..., j : k + 1].mean(-1) for k in range(i, n)]).max(0).values
                for j in range(i + 1)
            ]
        )
        .min(0)
        .values
        for i in range(n)
    ]
    return torch.stack(fitted, -1) + ramp


class Objective(nn.Module):
    def __init__(self, name, latent, supervision):
        super().__init__()
        self.name, self.supervision, self.scale = name, supervision, 1.0
        target, (_, n_tests, n_outcomes) = supervision.belief_target, supervision.responses.shape
        n_categories = target.values.shape[1] * int(target.values.max() + 1)
        sizes = {
            "md": (3 * latent, latent, latent, 1),
            "tr": (latent, 128, n_tests * (15 if supervision.scalar else n_outcomes)),
            "bds": (latent, 128, {"gaussian": 5, "mixture": 15}.get(target.head, n_categories)),
        }
        self.head = mlp(*sizes.get(name, ()))

    def forward(self, z, draw):
        if self.name == "tr" and self.supervision.scalar:
            return self.tr_returns(z, draw.rows, z.new_tensor(draw.uniforms))
        return getattr(self, self.name)(z, draw.rows)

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

    def tr_returns(self, z, rows, uniforms):
        logits, means, raw_scales = self.head(z).view(len(z), -1, 3, 5, 1).unbind(2)
        for_gumbel, for_normal = uniforms.clamp(1e-6, 1 - 1e-6).view(2, 5, -1)
        assignments = ((logits - (-for_gumbel.log()).log()) / 0.5).softmax(2)
        components = means + 0.1 * softplus(raw_scales) * Normal(0, 1).icdf(for_normal)
        samples = soft_sort((assignments * components).sum(2), 1.0)
        returns = z.new_tensor(self.supervision.responses[rows])
        # Repeated to one size, two samples' W1 is their mean absolute difference.
        size = np.lcm(samples.shape[2], returns.shape[2])
        ours, theirs = (x.repeat_interleave(size // x.shape[2], 2) for x in (samples, returns))
        return (ours - theirs).abs().mean()

    def bds(self, z, rows):
        target = self.supervision.belief_target
        density = getattr(self, target.head)(self.head(z), z.new_tensor(target.values))
        return -(z.new_tensor(self.supervision.beliefs[rows]) * density).sum(1).mean()

    def mixture(self, outputs, values):
        logits, means, raw_scales = outputs.chunk(3, dim=1)
        components = Normal(means, softplus(raw_scales) + 0.1)
        return MixtureSameFamily(Categorical(logits=logits), components).log_prob(values).T

    def categorical(self, outputs, values):
        factors = Categorical(logits=outputs.view(len(outputs), values.shape[1], -1))
        return factors.log_prob(values[:, None]).sum(-1).T

    def gaussian(self, outputs, values):
        sx, sy = (softplus(outputs[:, 2:4]) + 0.1).unbind(1)
        shared = 0.99 * outputs[:, 4].tanh() * sx * sy
        covariance = torch.stack([sx * sx, shared, shared, sy * sy], dim=1).view(-1, 2, 2)
        return MultivariateNormal(outputs[:, :2], covariance).log_prob(values[:, None]).T

    def rnc(self, z, rows):
        others = ~torch.eye(len(z), dtype=torch.bool)
        positive = (self.distances(z, rows) < 0.2)[others].view(len(z), -1)
        similarity = (-torch.cdist(z, z).square() / 0.1)[others].view(len(z), -1)
        anchors = positive.any(1)
        log_p, positive = similarity.log_softmax(1)[anchors], positive[anchors]
        return -((log_p * positive).sum(1) / positive.sum(1)).mean()
