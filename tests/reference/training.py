"""The loss of one seed with no packing: padded episodes, and lambda-returns by their recursion.

The model's steps and heads are those of `qpwm.study.agent.models`, as a stack of one seed.
"""

from collections import defaultdict
from copy import deepcopy

import torch
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot, softplus
from torch.nn.utils.rnn import pad_sequence

from tests.reference.objectives import Objective, apply

ROLLOUT_WEIGHTS = [0.8**k / sum(0.8**j for j in range(5)) for k in range(5)]


def one_seed(learner, m):
    """Copy a learner, keeping only the weights of its seed `m`."""
    learner = deepcopy(learner)
    for tensor in learner.state_dict(keep_vars=True).values():
        tensor.data = tensor.data[m : m + 1]
    return learner


def reference_terms(learner, config, data, draw):
    """Compute what a learner of one seed should give for a draw: the loss and its terms."""
    model, settings, name = learner.model, config.training, config.condition.objective
    replay = Replay(model, data.experience, draw, settings.discount)
    terms = replay.decoder_free_terms() if config.condition.backbone == "tdmpc" else replay.terms()
    if name == "bisimulation":
        terms["auxiliary"] = replay.bisimulation(draw.uniforms)
    elif name:
        supervised = data.experience.bank, data.supervision.histories, draw.rows
        latents = final_latents(model, *supervised, draw.history_noise)
        terms["auxiliary"] = Objective(name, learner.objective, data.supervision)(latents, draw)
    weights = {"kl": settings.kl_weight, "auxiliary": config.condition.coefficient}
    return {"loss": sum(weights.get(key, 5) * term for key, term in terms.items()), **terms}


def normal(outputs):
    mean, raw_std = outputs.chunk(2, dim=-1)
    return Normal(mean, softplus(raw_std) + 0.1, validate_args=False)


def padded(histories, rows, values):
    """Lay out a per-step array as [B, L], for the histories `rows`."""
    spans = [slice(histories.offsets[i], histories.offsets[i + 1]) for i in rows]
    return pad_sequence([torch.tensor(values[span]) for span in spans], batch_first=True)


def padded_inputs(model, bank, histories, rows):
    """Return the histories' features [B, L, F] and actions [B, L]."""
    seen = padded(histories, rows, histories.observations)
    observations = torch.tensor(bank) if len(bank) else seen.flatten(0, 1)
    if n_levels := model.feature_levels.shape[1]:
        observations = one_hot(observations.long(), n_levels)
    features = (observations.flatten(1) - model.feature_offset) * model.feature_gain
    features = features[seen] if len(bank) else features.view(seen.shape)
    return features, padded(histories, rows, histories.actions)


def filtered(model, features, actions, noise=None):
    """Step through the padded batch, and return its latents and posteriors, [B, L, ...]."""
    evidence = apply(model.embed, features)
    h, z = model.split(evidence.new_zeros(1, len(actions), model.size.latent))
    latents, posteriors = [], []
    for t, evidence_t in enumerate(evidence.unbind(1)):
        h = model.recur(h, z, model.action_drive(actions[None, :, t]))
        posteriors.append(model.observe(h, evidence_t[None]))
        q = normal(posteriors[-1])
        z = q.mean if noise is None else q.mean + q.stddev * noise[:, t]
        latents.append(torch.cat([h, z], dim=-1))
    return torch.stack(latents, 2)[0], torch.stack(posteriors, 2)[0]


def padded_noise(model, noise, lengths):
    """Lay out the noise of steps that lie end to end as [B, L, z], if the model samples."""
    if noise is not None and hasattr(model, "prior"):
        return pad_sequence(noise.split(lengths.tolist()), batch_first=True)
    return None


def final_latents(model, bank, histories, rows, noise=None):
    """Return h and the posterior's mean at the end of each history."""
    noise = padded_noise(model, noise, histories.lengths[rows])
    latents, posteriors = filtered(model, *padded_inputs(model, bank, histories, rows), noise)
    states = torch.cat([model.split(latents)[0], normal(posteriors).mean], dim=-1)
    return states[torch.arange(len(rows)), histories.lengths[rows] - 1]


def lambda_returns(rewards, continues, values, lengths, discount, lam=0.95):
    returns = values.clone()
    for t in reversed(range(values.shape[1] - 1)):
        future = (1 - lam) * values[:, t + 1] + lam * returns[:, t + 1]
        backed_up = rewards[:, t + 1] + discount * continues[:, t + 1] * future
        returns[:, t] = torch.where(t + 1 < lengths, backed_up, values[:, t])
    return returns


class Replay:
    """A draw's episodes, padded to [B, L] and filtered by a model, and the losses on them."""

    def __init__(self, model, experience, draw, discount):
        histories, rows = experience.histories, draw.episodes
        self.model, self.discount = model, discount
        lengths = torch.tensor(histories.lengths[rows])
        self.features, self.actions = padded_inputs(model, experience.bank, histories, rows)
        noise = padded_noise(model, draw.noise, lengths)
        self.latents, self.posteriors = filtered(model, self.features, self.actions, noise)
        self.valid = torch.arange(self.latents.shape[1]) < lengths[:, None]
        self.rewards = padded(histories, rows, experience.rewards).to(self.latents)
        self.continues = 1 - padded(histories, rows, experience.terminal).to(self.latents)
        values = apply(model.value, self.latents)[..., 0].detach()
        self.returns = lambda_returns(self.rewards, self.continues, values, lengths, discount)

    def head_errors(self, latents, first):
        """Compare the scalar heads on these latents with the truth from the time `first` on."""
        reward, logit, value = (
            apply(head, latents)[..., 0]
            for head in (self.model.reward, self.model.continuation, self.model.value)
        )
        return {
            "reward": (reward - self.rewards[:, first:]).square(),
            "continuation": binary_cross_entropy_with_logits(
                logit, self.continues[:, first:], reduction="none"
            ),
            "value": (value - self.returns[:, first:]).square(),
        }

    def terms(self):
        """Average each of the RSSM's terms over the steps that are not padding."""
        model = self.model
        decoded = model.feature_unit * apply(model.observation, self.latents)
        prior = normal(apply(model.prior, model.split(self.latents)[0]))
        errors = {
            "observation": (decoded - self.features).square().sum(-1),
            **self.head_errors(self.latents, 0),
            "kl": kl_divergence(normal(self.posteriors), prior).sum(-1),
        }
        return {name: error[self.valid].mean() for name, error in errors.items()}

    def decoder_free_terms(self):
        """Average the decoder-free model's terms, each summed over rollouts of five steps."""
        sums, imagined = defaultdict(float), self.latents
        sums["value"] += self.head_errors(imagined, 0)["value"][self.valid].sum()
        for k, weight in enumerate(ROLLOUT_WEIGHTS[: imagined.shape[1] - 1], start=1):
            actions = one_hot(self.actions[:, k:].long(), self.model.n_actions)
            imagined = imagined[:, :-1]
            imagined = imagined + apply(self.model.dynamics, torch.cat([imagined, actions], dim=-1))
            errors = self.head_errors(imagined, k)
            errors["consistency"] = (imagined - self.latents[:, k:].detach()).square().mean(-1)
            for name, error in errors.items():
                sums[name] += weight * error[self.valid[:, k:]].sum()
        return {name: total / self.valid.sum() for name, total in sums.items()}

    def bisimulation(self, uniforms):
        """Compute Equation 4 of Zhang et al. (2021), on all pairs of the drawn transitions."""
        model, transitions = self.model, self.valid[:, 1:].nonzero()
        b, t = transitions[[int(float(u) * len(transitions)) for u in uniforms]].T
        sampled = self.latents[b, t]
        z = torch.cat([model.split(sampled)[0], normal(self.posteriors[b, t]).mean], dim=-1)
        with torch.no_grad():
            mean = model.imagine(sampled[None], self.actions[None, b, t + 1])[0]
            std = normal(apply(model.prior, model.split(mean)[0])).stddev
            wasserstein = (torch.pdist(mean).square() + torch.pdist(std).square()).sqrt()
            rewards = torch.pdist(self.rewards[b, t + 1, None])
        return (torch.pdist(z, p=1) - rewards - self.discount * wasserstein).square().mean()
