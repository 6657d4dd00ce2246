"""The objectives as the paper words them, for one model."""

import numpy as np
import torch
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal, Normal
from torch.nn.functional import cross_entropy, softplus


def apply(layers, inputs):
    """Apply layers that are a stack of one seed to inputs [..., features]."""
    return layers(inputs.flatten(0, -2)[None])[0].unflatten(0, inputs.shape[:-1])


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


def stress(latents, test_distances, order=slice(None)):
    i, j = torch.triu_indices(len(latents), len(latents), 1)
    z, t = torch.pdist(latents), test_distances[i, j][order]
    return 1 - (z * t).sum() ** 2 / (z.square().sum() * t.square().sum())


class Objective:
    """It takes its weights and its scale from `ours`, an objective that is a stack of one seed."""

    def __init__(self, name, ours, supervision):
        self.name, self.ours, self.supervision = name, ours, supervision
        self.responses, self.scalar = supervision.profiles.targets(), supervision.profiles.scalar

    def head(self, z):
        return apply(self.ours.head, z)

    def __call__(self, z, draw):
        if self.name == "tr-shuffled":
            groups, n = self.supervision.pairs.groups, len(z)
            chances = 1 / np.bincount(groups)[groups]
            rows = np.searchsorted(chances.cumsum() / chances.sum(), draw.uniforms[:n])
            others = draw._replace(rows=rows, uniforms=draw.uniforms[n:])
            return Objective("tr", self.ours.regression, self.supervision)(z, others)
        if self.name == "tr" and self.scalar:
            return self.tr_returns(z, draw.rows, z.new_tensor(draw.uniforms))
        if self.name.endswith("shuffled"):
            loss = self.qp if self.name == "qp-shuffled" else self.qp_stress
            return loss(z, draw.rows, order=np.argsort(draw.uniforms, kind="stable"))
        return getattr(self, self.name.replace("-", "_"))(z, draw.rows)

    def distances(self, z, rows):
        pairs, profiles = self.supervision.pairs, self.supervision.profiles
        if pairs.has_matrix:
            return z.new_tensor(pairs.distances[pairs.classes[rows]][:, pairs.classes[rows]])
        returns = z.new_tensor(profiles.responses[rows] / 65535)
        gaps = torch.stack([(returns - row).abs().mean(2) for row in returns])
        return (gaps @ z.new_tensor(profiles.weights)) ** (0.5 if pairs.rooted else 1)

    def qp(self, z, rows, order=slice(None), clip=(0.1, 10), p=2):
        i, j = torch.triu_indices(len(z), len(z), 1)
        d_z, d_t = torch.pdist(z, p), self.distances(z, rows)[i, j][order]
        fitted = ((d_z * d_t).sum() / d_z.square().sum()).item()
        scale = min(max(0.99 * self.ours.scale.item() + 0.01 * fitted, clip[0]), clip[1])
        return (scale * d_z - d_t).square().mean()

    def qp_stress(self, z, rows, order=slice(None)):
        return stress(z, self.distances(z, rows), order)

    def qp_anchored(self, z, rows):
        squares = self.distances(z, np.arange(len(self.responses))).square()
        centring = torch.eye(len(squares)) - 1 / len(squares)
        values, vectors = torch.linalg.eigh(-centring @ squares @ centring / 2)
        points = (vectors * (values * (values > 1e-6 * values[-1])).sqrt()).flip(1)[:, :8]
        points = points * points[points.abs().argmax(0), range(8)].sign()
        points = points / points.square().sum(1).mean().sqrt()
        return self.qp_stress(z, rows) + 0.2 * (z[:, :8] - points[rows]).square().sum(1).mean()

    def qp_unclipped(self, z, rows):
        return self.qp(z, rows, clip=(0, np.inf))

    def qp_l1(self, z, rows):
        return self.qp(z / z.shape[1] ** 0.5, rows, p=1)

    def ph(self, z, rows):
        hidden = self.supervision.belief_target.values[self.supervision.beliefs[rows].argmax(1)]
        return (self.head(z) - z.new_tensor(hidden)).square().sum(1).mean()

    def tr_mean(self, z, rows):
        if self.scalar:
            return (self.head(z) - z.new_tensor(self.responses[rows].mean(2))).square().mean()
        means = np.einsum("btk,kd->btd", self.responses[rows], self.supervision.outcome_values)
        return (self.head(z).view(means.shape) - z.new_tensor(means)).square().sum(2).mean()

    def md(self, z, rows):
        i, j = torch.triu_indices(len(z), len(z), 1)
        z_i, z_j = z.index_select(0, i), z.index_select(0, j)
        inputs = torch.cat([z_i + z_j, z_i * z_j, (z_i - z_j).abs()], dim=1)
        decoded = apply(self.ours.rest, apply(self.ours.first, inputs).relu())[:, 0]
        return (decoded - self.distances(z, rows)[i, j]).square().mean()

    def tr(self, z, rows):
        responses = z.new_tensor(self.responses[rows])
        return cross_entropy(self.head(z).view(len(z), -1, responses.shape[1]), responses.mT)

    def tr_returns(self, z, rows, uniforms):
        logits, means, raw_scales = self.head(z).view(len(z), -1, 3, 5, 1).unbind(2)
        for_gumbel, for_normal = uniforms.clamp(1e-6, 1 - 1e-6).view(2, 5, -1)
        assignments = ((logits - (-for_gumbel.log()).log()) / 0.5).softmax(2)
        components = means + 0.1 * softplus(raw_scales) * Normal(0, 1).icdf(for_normal)
        samples = soft_sort((assignments * components).sum(2), 1.0)
        returns = z.new_tensor(self.responses[rows])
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

    def rnc_warm(self, z, rows):
        return self.rnc(z, rows, temperature=10)

    def rnc(self, z, rows, temperature=0.1):
        others = ~torch.eye(len(z), dtype=torch.bool)
        positive = (self.distances(z, rows) < 0.2)[others].view(len(z), -1)
        similarity = (-torch.cdist(z, z).square() / temperature)[others].view(len(z), -1)
        anchors = positive.any(1)
        log_p, positive = similarity.log_softmax(1)[anchors], positive[anchors]
        return -((log_p * positive).sum(1) / positive.sum(1)).mean()
