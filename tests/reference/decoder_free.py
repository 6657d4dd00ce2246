"""The decoder-free model, one episode at a time."""

from collections import defaultdict

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from tests.reference.model import RSSM, lambda_returns, mlp

WEIGHTS = [0.8**k / sum(0.8**j for j in range(5)) for k in range(5)]


class DecoderFree(RSSM):
    def __init__(self, size, n_features, n_actions, n_levels=0):
        super().__init__(size, n_features, n_actions, n_levels)
        del self.prior, self.observation
        self.dynamics = mlp(size.latent + n_actions, size.hidden, size.hidden, size.latent)

    def imagine(self, latent, action):
        action = one_hot(action.long(), self.n_actions).to(latent.dtype)
        return latent + self.dynamics(torch.cat([latent, action], dim=-1))

    def terms(self, experience, draw, discount):
        histories, sums = experience.histories, defaultdict(float)
        for episode in draw.episodes:
            steps = slice(*histories.offsets[episode : episode + 2])
            observations, actions = self.inputs(experience.bank, histories, [episode])
            (latents,), _ = self.filter(observations, actions)
            rewards = latents.new_tensor(experience.rewards[steps])
            continues = latents.new_tensor(~experience.terminal[steps])
            values, length = self.value(latents)[:, 0], torch.tensor([len(latents)])
            (returns,) = lambda_returns(
                rewards[None], continues[None], values.detach()[None], length, discount
            )
            sums["value"] += (values - returns).square().sum()
            imagined = latents
            for k, weight in enumerate(WEIGHTS[: len(latents) - 1], start=1):
                imagined = self.imagine(imagined[:-1], actions[0, k:])
                errors = {
                    "reward": (self.reward(imagined)[:, 0] - rewards[k:]).square(),
                    "continuation": binary_cross_entropy_with_logits(
                        self.continuation(imagined)[:, 0], continues[k:], reduction="none"
                    ),
                    "value": (self.value(imagined)[:, 0] - returns[k:]).square(),
                    "consistency": (imagined - latents[k:].detach()).square().mean(1),
                }
                for name, error in errors.items():
                    sums[name] += weight * error.sum()
        return {
            name: total / histories.lengths[draw.episodes].sum() for name, total in sums.items()
        }
