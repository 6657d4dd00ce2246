"""One trained RSSM as it is deployed: no gradients, no sampling and no auxiliary head."""

from collections.abc import Mapping

import torch
from torch import Tensor


class FrozenRSSM:
    """Takes the weights of one seed of `RSSM`. Latents are [rows, Z]."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._w = w = dict(weights)
        self.device, self.dtype = w["w_z"].device, w["w_z"].dtype
        self.n_actions, self.n_features = len(w["w_action"]), len(w["encoder.0.weight"])
        self._h, self._z = len(w["w_post"]), len(w["w_z"])
        self.latent_size = self._h + self._z
        # One row per action, and a last row of zeros for NO_ACTION, which is -1.
        self._drive = torch.cat([w["w_action"], torch.zeros_like(w["b_input"])]) + w["b_input"]
        for layer in ("posterior", "prior.1"):  # only the means are used
            for part in ("weight", "bias"):
                w[f"{layer}.{part}"] = w[f"{layer}.{part}"][:, : self._z].contiguous()

    def start(self, rows: int) -> Tensor:
        return torch.zeros(rows, self.latent_size, device=self.device, dtype=self.dtype)

    def observe(self, latents: Tensor, actions: Tensor, observations: Tensor) -> Tensor:
        """The posterior-mean state after an action and the observation that follows it."""
        h = self._recur(latents, actions)
        hidden = self._mlp("encoder", observations.flatten(1)).addmm_(h, self._w["w_post"])
        return torch.cat([h, self._linear("posterior", hidden.relu_())], dim=1)

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        """The prior-mean state after an action."""
        h = self._recur(latents, actions)
        return torch.cat([h, self._mlp("prior", h)], dim=1)

    def outcome(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The reward for arriving in each latent, and the chance that the episode goes on."""
        reward, logit = self._mlp("reward", latents), self._mlp("continuation", latents)
        return reward.squeeze(1), logit.squeeze(1).sigmoid_()

    def value(self, latents: Tensor) -> Tensor:
        return self._mlp("value", latents).squeeze(1)

    def decode(self, latents: Tensor) -> Tensor:
        return self._mlp("observation", latents)

    def _recur(self, latents: Tensor, actions: Tensor) -> Tensor:
        h, z = latents.split([self._h, self._z], dim=1)
        both, new = self._drive[actions].addmm_(z, self._w["w_z"]).split(2 * self._h, dim=1)
        carried_both, carried_new = self._linear("recurrent", h).split(2 * self._h, dim=1)
        reset, update = both.add_(carried_both).sigmoid_().chunk(2, dim=1)
        return torch.lerp(new.addcmul_(reset, carried_new).tanh_(), h, update)

    def _linear(self, name: str, inputs: Tensor) -> Tensor:
        return torch.addmm(self._w[f"{name}.bias"], inputs, self._w[f"{name}.weight"])

    def _mlp(self, name: str, inputs: Tensor) -> Tensor:
        return self._linear(f"{name}.1", self._linear(f"{name}.0", inputs).relu_())
