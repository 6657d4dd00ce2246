"""One RSSM from stock PyTorch layers: padded batches, a loop over time, and autograd."""

from itertools import pairwise

import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot, softplus
from torch.nn.utils.rnn import pad_sequence


def mlp(*sizes):
    layers = [m for n_in, n_out in pairwise(sizes) for m in (nn.Linear(n_in, n_out), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def gaussian(outputs):
    mean, raw_std = outputs.chunk(2, dim=-1)
    return Normal(mean, softplus(raw_std) + 0.1, validate_args=False)


def padded(histories, rows, values):
    """[B, L] of a per-step array."""
    spans = [slice(histories.offsets[i], histories.offsets[i + 1]) for i in rows]
    return pad_sequence([torch.tensor(values[span]) for span in spans], batch_first=True)


class RSSM(nn.Module):
    def __init__(self, size, n_features, n_actions, n_levels=0):
        super().__init__()
        for name, shape in {"levels": n_levels, "offset": n_features, "gain": n_features}.items():
            self.register_buffer(f"feature_{name}", torch.ones(shape))
        self.register_buffer("feature_unit", torch.ones(()))
        h, z, hidden = size.deterministic, size.stochastic, size.hidden
        self.sizes, self.n_actions = [h, z], n_actions
        self.gru = nn.GRUCell(z + n_actions, h)
        self.encoder = nn.Sequential(nn.Linear(n_features, hidden), nn.ReLU())
        self.posterior = mlp(h + hidden, hidden, 2 * z)
        self.prior = mlp(h, hidden, 2 * z)
        self.observation = mlp(h + z, hidden, n_features)
        self.reward = mlp(h + z, hidden, 1)
        self.continuation = mlp(h + z, hidden, 1)
        self.value = mlp(h + z, hidden, 1)

    def recur(self, latent, action):
        h, z = latent.split(self.sizes, dim=-1)
        action = one_hot(action.long() + 1, self.n_actions + 1)[:, 1:]  # zeros for "no action"
        return self.gru(torch.cat([z, action.to(z.dtype)], dim=-1), h)

    def imagine(self, latent, action):
        h = self.recur(latent, action)
        return torch.cat([h, gaussian(self.prior(h)).mean], dim=-1)

    def filter(self, observations, actions, noise=None):
        """Latents and the posterior's parameters, [B, L, ...]."""
        embedded = self.encoder(observations)
        latent = embedded.new_zeros(len(actions), sum(self.sizes))
        latents, posteriors = [], []
        for t, embedding in enumerate(embedded.unbind(1)):
            h = self.recur(latent, actions[:, t])
            posteriors.append(self.posterior(torch.cat([h, embedding], dim=-1)))
            q = gaussian(posteriors[-1])
            z = q.mean if noise is None else q.mean + q.stddev * noise[:, t]
            latent = torch.cat([h, z], dim=-1)
            latents.append(latent)
        return torch.stack(latents, 1), torch.stack(posteriors, 1)

    def features(self, observations):
        """[n, ...] -> [n, features]"""
        if len(self.feature_levels):
            observations = one_hot(observations.long(), len(self.feature_levels))
        return (observations.flatten(1) - self.feature_offset) * self.feature_gain

    def inputs(self, bank, histories, rows):
        seen = padded(histories, rows, histories.observations)
        if len(bank):
            observations = self.features(torch.tensor(bank))[seen]
        else:
            observations = self.features(seen.flatten(0, 1)).view(seen.shape)
        return observations, padded(histories, rows, histories.actions)

    def encode(self, bank, histories, rows):
        """The posterior-mean state at the end of each history."""
        latents, _ = self.filter(*self.inputs(bank, histories, rows))
        return latents[torch.arange(len(rows)), histories.lengths[rows] - 1]

    def next_state(self, latent, action):
        """Its mean, and the standard deviation of its stochastic part."""
        after = self.imagine(latent, action)
        return after, gaussian(self.prior(after[:, : self.sizes[0]])).stddev

    def replay(self, experience, draw):
        lengths = experience.histories.lengths[draw.episodes]
        observations, actions = self.inputs(experience.bank, experience.histories, draw.episodes)
        noise = pad_sequence(draw.noise.split(lengths.tolist()), batch_first=True)
        return observations, *self.filter(observations, actions, noise)

    def terms(self, experience, draw, discount):
        observations, latents, posteriors = self.replay(experience, draw)
        posteriors, priors = (
            gaussian(posteriors),
            gaussian(self.prior(latents[..., : self.sizes[0]])),
        )
        return self.errors(experience, draw, discount, observations, latents, posteriors, priors)

    def errors(self, experience, draw, discount, observations, latents, posteriors, priors):
        """The mean of each term over the steps that are not padding."""
        histories, rows = experience.histories, draw.episodes
        lengths = torch.tensor(histories.lengths[rows])
        rewards = padded(histories, rows, experience.rewards).to(latents.dtype)
        continues = 1 - padded(histories, rows, experience.terminal).to(latents.dtype)
        values = self.value(latents)[..., 0]
        targets = lambda_returns(rewards, continues, values.detach(), lengths, discount)
        errors = {
            "observation": (self.feature_unit * self.observation(latents) - observations)
            .square()
            .sum(-1),
            "reward": (self.reward(latents)[..., 0] - rewards).square(),
            "continuation": binary_cross_entropy_with_logits(
                self.continuation(latents)[..., 0], continues, reduction="none"
            ),
            "value": (values - targets).square(),
            "kl": kl_divergence(posteriors, priors).sum(-1),
        }
        valid = torch.arange(latents.shape[1]) < lengths[:, None]
        return {name: error[valid].mean() for name, error in errors.items()}


def lambda_returns(rewards, continues, values, lengths, discount, lam=0.95):
    returns = values.clone()
    for t in reversed(range(values.shape[1] - 1)):
        future = (1 - lam) * values[:, t + 1] + lam * returns[:, t + 1]
        backed_up = rewards[:, t + 1] + discount * continues[:, t + 1] * future
        returns[:, t] = torch.where(t + 1 < lengths, backed_up, values[:, t])
    return returns


def translate(stacked, model=0):
    """One model's weights, or their gradients, under the reference's names and layout."""
    constants = {name: t[model] for name, t in stacked.items() if name.startswith("feature_")}
    own = {name: t[model].detach().T for name, t in stacked.items() if name not in constants}
    plain = {}
    if "w_z" in own:
        plain = {
            "gru.weight_ih": torch.cat([own.pop("w_z"), own.pop("w_action")], dim=1),
            "gru.bias_ih": own.pop("b_input"),
            "gru.weight_hh": own.pop("recurrent.weight"),
            "gru.bias_hh": own.pop("recurrent.bias"),
            "posterior.0.weight": torch.cat([own.pop("w_post"), own.pop("encoder.1.weight")], 1),
            "posterior.0.bias": own.pop("encoder.1.bias"),
            "posterior.2.weight": own.pop("posterior.weight"),
            "posterior.2.bias": own.pop("posterior.bias"),
        }
    for name, tensor in own.items():
        name = name.replace("rest.1", "head.2").replace("rest.0", "head.1")
        module, layer, part = name.replace("first", "head.0").split(".")
        plain[f"{module}.{2 * int(layer)}.{part}"] = tensor
    return constants | {name: t[:, 0] if "bias" in name else t for name, t in plain.items()}
