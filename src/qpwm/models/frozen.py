"""One trained RSSM as it is deployed: no gradients, no sampling and no auxiliary head."""

from collections.abc import Mapping

import torch
from torch import Tensor

ROW_BLOCK = 32  # a multiple of this many rows runs fastest


class FrozenRSSM:
    """Takes the weights of one seed of `RSSM`. Latents are [rows, Z]."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._w = w = dict(weights)
        self.device, self.dtype = w["w_z"].device, w["w_z"].dtype
        self._onednn = (
            (self.device.type, self.dtype) == ("cpu", torch.float32)
            and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
            and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        )
        self.n_actions, self.n_features = len(w["w_action"]), len(w["encoder.0.weight"])
        self._h, self._z = len(w["w_post"]), len(w["w_z"])
        self.latent_size = self._h + self._z
        # One row per action, and a last row of zeros for NO_ACTION, which is -1.
        self._drive = torch.cat([w["w_action"], torch.zeros_like(w["b_input"])])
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
        gates = self._product(z, self._w["w_z"], self._w["b_input"])
        both, new = gates.add_(self._drive[actions]).split(2 * self._h, dim=1)
        carried_both, carried_new = self._linear("recurrent", h).split(2 * self._h, dim=1)
        reset, update = both.add_(carried_both).sigmoid_().chunk(2, dim=1)
        # tanh, by way of the sigmoid, whose CPU kernel is several times faster
        new = torch.addcmul(new, reset, carried_new).mul_(2).sigmoid_().mul_(2).sub_(1)
        return new.lerp_(h, update)

    def _linear(self, name: str, inputs: Tensor) -> Tensor:
        return self._product(inputs, self._w[f"{name}.weight"], self._w[f"{name}.bias"])

    def _product(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        # On AMD processors oneDNN has twice the rate of torch's default, MKL. It compiles a kernel
        # for each shape, so only rows that the caller has rounded go to it.
        if self._onednn and len(inputs) % ROW_BLOCK == 0 and weight.shape[1] > 1:
            return torch.ops.mkldnn._linear_pointwise(inputs, weight.T, bias[0], "none", [], "")
        return torch.addmm(bias, inputs, weight)

    def _mlp(self, name: str, inputs: Tensor) -> Tensor:
        return self._linear(f"{name}.1", self._linear(f"{name}.0", inputs).relu_())
