"""A `GruStack`'s seed as it is deployed, with its products regrouped for speed."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.devices import has_kernels


class InferenceGru(InferenceModel):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__(w := weights)
        self.n_actions = len(w["w_action"])
        self._sizes = h, z = len(w["w_post"]), len(w["w_z"])
        self.latent_size = h + z

        self._encoder, self._w_post = frozen_mlp(w, "encoder"), w["w_post"]
        self._posterior_mean, self._value = _layer(w, "posterior", z), frozen_mlp(w, "value")
        self._reward, self._continuation = frozen_mlp(w, "reward"), frozen_mlp(w, "continuation")

        # The GRU, regrouped so that each product's output is used whole. The drives have one row
        # per action and a last one for "no action".
        drive = torch.cat([w["w_action"], torch.zeros_like(w["b_input"])]) + w["b_input"]
        gates_drive, new_drive = drive.split(2 * h, dim=1)
        (h_gates, h_new), (z_gates, z_new) = (
            w[name].split(2 * h, dim=1) for name in ("recurrent.weight", "w_z")
        )
        gates_bias, new_bias = w["recurrent.bias"][0].split(2 * h)
        self._gates = _Layer(torch.cat([h_gates, z_gates]), gates_bias)
        self._carried, self._new = (
            _Layer(h_new, new_bias),
            _Layer(z_new, torch.zeros_like(new_bias)),
        )
        self._gates_drive, self._new_drive = gates_drive.contiguous(), new_drive.contiguous()

    def start(self, rows: int) -> Tensor:
        return torch.zeros(rows, self.latent_size, device=self.device, dtype=self.dtype)

    def embed(self, observations: np.ndarray) -> Tensor:
        return run_layers(self._encoder, self._features(observations))

    def observe(self, latents: Tensor, actions: Tensor, evidence: Tensor) -> Tensor:
        choices = not actions.is_floating_point()  # NO_ACTION is -1
        h = self._recur(latents, actions % (self.n_actions + 1) if choices else actions)
        hidden = evidence.addmm(h, self._w_post)
        return torch.cat([h, self._posterior_mean(hidden.relu_())], dim=1)

    def outcome(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        reward, logit = run_layers(self._reward, latents), run_layers(self._continuation, latents)
        return reward.squeeze(1), logit.squeeze(1).sigmoid_()

    def value(self, latents: Tensor) -> Tensor:
        return run_layers(self._value, latents).squeeze(1)

    def _recur(self, latents: Tensor, actions: Tensor) -> Tensor:
        h, z = (part.contiguous() for part in latents.split(list(self._sizes), dim=1))
        gates = self._gates(latents).add_(_driven(self._gates_drive, actions))
        reset, update = gates.sigmoid_().chunk(2, dim=1)
        new = self._new(z).add_(_driven(self._new_drive, actions))
        # tanh, by way of the sigmoid, whose CPU kernel is several times faster
        new.addcmul_(reset, self._carried(h)).mul_(2).sigmoid_().mul_(2).sub_(1)
        return new.lerp_(h, update)


def _driven(drives: Tensor, actions: Tensor) -> Tensor:
    """The drive is affine in the action, and its last row is that of a zero."""
    if actions.is_floating_point():
        return torch.addmm(drives[-1], actions.to(drives), drives[:-1] - drives[-1])
    return drives.index_select(0, actions)


class _Layer:
    """inputs @ weight + bias"""

    def __init__(self, weight: Tensor, bias: Tensor, relu: bool = False) -> None:
        self._weight, self._bias, self._relu = weight.contiguous(), bias.contiguous(), relu

    def __call__(self, inputs: Tensor) -> Tensor:
        if has_kernels(inputs) and not torch.compiler.is_compiling():
            from qpwm.study.fast.kernels.layers import product

            weight, bias = self._weight.numpy(), self._bias.numpy()[None]
            return torch.from_numpy(product(inputs.numpy(), weight, bias, self._relu))
        outputs = torch.addmm(self._bias, inputs, self._weight)
        return outputs.relu_() if self._relu else outputs


def _layer(
    weights: Mapping[str, Tensor], name: str, columns: int | None = None, relu: bool = False
) -> _Layer:
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return _Layer(weight[:, :columns], bias[0, :columns], relu)


def frozen_mlp(
    weights: Mapping[str, Tensor], name: str, columns: int | None = None
) -> list[_Layer]:
    """With the first `columns` of its outputs."""
    last = sum(key.startswith(f"{name}.") for key in weights) // 2 - 1
    hidden = [_layer(weights, f"{name}.{i}", relu=True) for i in range(last)]
    return [*hidden, _layer(weights, f"{name}.{last}", columns)]


def run_layers(layers: list[_Layer], inputs: Tensor) -> Tensor:
    for layer in layers:
        inputs = layer(inputs)
    return inputs
