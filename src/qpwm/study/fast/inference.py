"""The RSSM's inference model, with its products regrouped for speed and run by kernels on a CPU."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.inference import RecurrentInference
from qpwm.study.agent.models.rssm import RSSM
from qpwm.study.fast.cpu import has_kernels


class FastInference(RecurrentInference):
    """A trained RSSM that gives the answers of `RecurrentInference` in fewer, larger operations."""

    def __init__(self, backbone: type[RSSM], weights: Mapping[str, Tensor]) -> None:
        super().__init__(backbone, weights)
        self._weights, n_h, n_z = weights, len(weights["w_post"]), len(weights["w_z"])
        self.compiled = has_kernels(weights["w_z"]) and not self.action_bounds.size

        self._encoder, self._decoder = _Head(weights, "encoder"), _Head(weights, "observation")
        self._reward, self._value = _Head(weights, "reward"), _Head(weights, "value")
        self._continuation = _Head(weights, "continuation")
        self._prior_mean = _Head(weights, "prior", n_outputs=n_z)
        self._posterior_mean = _Layer.named(weights, "posterior", n_outputs=n_z)

        # The GRU, regrouped so that each product's output is used whole. The drives have one row
        # per action and a last one for "no action".
        bias = weights["b_input"]
        drives = torch.cat([weights["w_action"], torch.zeros_like(bias)]) + bias
        gates_drives, new_drives = drives.split(2 * n_h, dim=1)
        h_gates, h_new = weights["recurrent.weight"].split(2 * n_h, dim=1)
        z_gates, z_new = weights["w_z"].split(2 * n_h, dim=1)
        gates_bias, new_bias = weights["recurrent.bias"][0].split(2 * n_h)
        self._gates = _Layer(torch.cat([h_gates, z_gates]), gates_bias)
        self._new_from_h = _Layer(h_new, new_bias)
        self._new_from_z = _Layer(z_new, torch.zeros_like(new_bias))
        self._gates_drives, self._new_drives = gates_drives.contiguous(), new_drives.contiguous()

    def embed(self, observations: np.ndarray) -> Tensor:
        """Encode raw observations as evidence for the posterior."""
        return self._encoder(self._model.encoder_inputs(self._features(observations)[None])[0])

    def observe(self, latents: Tensor, actions: Tensor, evidence: Tensor) -> Tensor:
        """Update the latents with an action and an observation. z is the posterior's mean."""
        if not actions.is_floating_point():
            actions = actions % (self.n_actions + 1)  # NO_ACTION, which is -1, takes the last drive
        h = self._recur(latents, actions)
        hidden = evidence.addmm(h, self._weights["w_post"])
        return torch.cat([h, self._posterior_mean(hidden.relu_())], dim=1)

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Predict the latents after an action. z is the prior's mean."""
        h = self._recur(latents, actions)
        return torch.cat([h, self._prior_mean(h)], dim=1)

    def outcome(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the reward for arriving in each latent, and the chance of going on from it."""
        return self._reward(latents).squeeze(1), self._continuation(latents).squeeze(1).sigmoid_()

    def value(self, latents: Tensor) -> Tensor:
        """Predict the discounted return that follows each latent."""
        return self._value(latents).squeeze(1)

    def predicted_features(self, latents: Tensor) -> Tensor:
        """Decode each latent's observation, in units of `feature_unit`."""
        return self._decoder(latents)

    def branch(self, *arrays: np.ndarray) -> None:
        """Imagine one step from nodes of the planner's tree, in a single kernel where it can."""
        if self.compiled:
            self._branch_kernel(*arrays)
        else:
            super().branch(*arrays)

    @cached_property
    def _branch_kernel(self) -> Callable[..., None]:
        """The compiled form of `branch`, with this model's weights laid out for it."""
        from qpwm.study.fast.kernels.imagining import imagine
        from qpwm.study.fast.kernels.products import padded

        w = {name: weight.contiguous().numpy() for name, weight in self._weights.items()}

        def both_heads(part: str) -> np.ndarray:
            """Put a weight of the reward head beside the same one of the continuation head."""
            return np.hstack([w[f"reward.{part}"], w[f"continuation.{part}"]])

        return partial(
            imagine,
            *(padded(w["w_z"]), w["w_action"] + w["b_input"]),
            *(padded(w["recurrent.weight"]), w["recurrent.bias"]),
            *(padded(w["prior.0.weight"]), w["prior.0.bias"]),
            *(padded(w["prior.1.weight"][:, : len(w["w_z"])]), w["prior.1.bias"]),
            *(padded(both_heads("0.weight")), both_heads("0.bias")),
            *(both_heads("1.weight").T.copy(), both_heads("1.bias").T),
        )

    def _recur(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Compute the GRU's next h, in place wherever possible."""
        h, z = (part.contiguous() for part in self._model.split(latents))
        gates = self._gates(latents).add_(_drive_of(actions, self._gates_drives))
        reset, update = gates.sigmoid_().chunk(2, dim=1)
        new = self._new_from_z(z).add_(_drive_of(actions, self._new_drives))
        # tanh, by way of the sigmoid, whose CPU kernel is several times faster
        new.addcmul_(reset, self._new_from_h(h)).mul_(2).sigmoid_().mul_(2).sub_(1)
        return new.lerp_(h, update)


def _drive_of(actions: Tensor, drives: Tensor) -> Tensor:
    """Look up what each action adds to the GRU's gates, in a table with a row per choice.

    The table's last row is the drive of a zero action. A vector's drive is affine in its entries.
    """
    if actions.is_floating_point():
        return torch.addmm(drives[-1], actions.to(drives), drives[:-1] - drives[-1])
    return drives.index_select(0, actions)


class _Layer:
    """A linear layer with fixed weights and perhaps a ReLU, which uses our product on a CPU."""

    def __init__(self, weight: Tensor, bias: Tensor, relu: bool = False) -> None:
        self._weight, self._bias, self._relu = weight.contiguous(), bias.contiguous(), relu

    @classmethod
    def named(
        cls,
        weights: Mapping[str, Tensor],
        name: str,
        n_outputs: int | None = None,
        relu: bool = False,
    ) -> "_Layer":
        """Make the layer that has this name among `weights`, cut to its first `n_outputs`."""
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return cls(weight[:, :n_outputs], bias[0, :n_outputs], relu)

    def __call__(self, inputs: Tensor) -> Tensor:
        """Apply the layer to rows of inputs."""
        if has_kernels(inputs) and not torch.compiler.is_compiling():
            from qpwm.study.fast.kernels.layers import product

            weight, bias = self._weight.numpy(), self._bias.numpy()[None]
            return torch.from_numpy(product(inputs.numpy(), weight, bias, self._relu))
        outputs = torch.addmm(self._bias, inputs, self._weight)
        return outputs.relu_() if self._relu else outputs


class _Head:
    """The two-layer MLP that has a given name among the weights, cut to its first `n_outputs`."""

    def __init__(
        self, weights: Mapping[str, Tensor], name: str, n_outputs: int | None = None
    ) -> None:
        self._first = _Layer.named(weights, f"{name}.0", relu=True)
        self._last = _Layer.named(weights, f"{name}.1", n_outputs)

    def __call__(self, inputs: Tensor) -> Tensor:
        """Apply the two layers to rows of inputs."""
        return self._last(self._first(inputs))
