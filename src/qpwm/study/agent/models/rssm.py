"""The recurrent state-space model of section 5, deployed and as it is trained."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Generator, Tensor

from qpwm.study.agent.models.backbone import Returns, Steps
from qpwm.study.agent.models.devices import has_kernels
from qpwm.study.agent.models.features import squared_errors
from qpwm.study.agent.models.gru import GruStack
from qpwm.study.agent.models.inference import InferenceGru, frozen_mlp, run_layers
from qpwm.study.agent.models.layers import MLP, take
from qpwm.study.agent.models.recurrence import std
from qpwm.study.config.settings import ModelSettings


class InferenceRSSM(InferenceGru):
    stock = True  # it imagines as the kernel does. A subclass that still does must say so again

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights)
        self._prior_mean = frozen_mlp(weights, "prior", self._sizes[1])
        self._decoder = frozen_mlp(weights, "observation")
        self._weights = weights
        stock = vars(type(self)).get("stock", False) and not any(".2." in name for name in weights)
        self.compiled = stock and has_kernels(weights["w_z"]) and not self.action_bounds.size

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        h = self._recur(latents, actions)
        return torch.cat([h, run_layers(self._prior_mean, h)], dim=1)

    def branch(self, *arrays: np.ndarray) -> None:
        (self._kernel if self.compiled else super().branch)(*arrays)

    @cached_property
    def _kernel(self) -> Callable[..., None]:
        from qpwm.study.fast.kernels.imagining import imagine
        from qpwm.study.fast.kernels.products import padded

        w = {name: weight.contiguous().numpy() for name, weight in self._weights.items()}

        def heads(part: str) -> np.ndarray:
            return np.hstack([w[f"reward.{part}"], w[f"continuation.{part}"]])

        return partial(
            imagine,
            *(padded(w["w_z"]), w["w_action"] + w["b_input"]),
            *(padded(w["recurrent.weight"]), w["recurrent.bias"]),
            *(padded(w["prior.0.weight"]), w["prior.0.bias"]),
            *(padded(w["prior.1.weight"][:, : self._sizes[1]]), w["prior.1.bias"]),
            *(padded(heads("0.weight")), heads("0.bias")),
            *(heads("1.weight").T.copy(), heads("1.bias").T),
        )

    def predicted(self, latents: Tensor) -> Tensor:
        return run_layers(self._decoder, latents)


class RSSM(GruStack):
    stochastic, frozen = True, InferenceRSSM

    def build(
        self, rngs: Sequence[Generator], size: ModelSettings, n_features: int, n_actions: int
    ) -> None:
        self.prior = MLP(rngs, size.deterministic, size.hidden, 2 * size.stochastic)
        self.observation = MLP(rngs, size.latent, size.hidden, n_features)

    def errors(
        self, latents: Tensor, posterior: Tensor, steps: Steps, returns: Returns
    ) -> dict[str, Tensor]:
        seen = steps.frames, steps.frame_of_row
        errors = {
            "observation": squared_errors(self.observation, self.feature_unit, latents, *seen)
        }
        errors.update(self.outcome_errors(latents, steps.rewards, steps.continues))
        values = self.value(latents).squeeze(-1)
        errors["value"] = (values - returns(values.detach())).square()
        return {**errors, "kl": self._kl(latents, posterior)}

    def dynamics_weight(self, kl_weight: float) -> float:
        return kl_weight

    def successors(self, latents: Tensor, steps: Steps, rows: Tensor) -> Tensor:
        # The next h is certain, and the next z is the prior's diagonal Gaussian.
        h = take(latents, rows + 1)[..., : self.w_post.shape[1]]
        mean, raw_std = self.prior(h).chunk(2, dim=-1)
        return torch.cat([h, mean, std(raw_std)], dim=-1)

    def _kl(self, latents: Tensor, posterior: Tensor) -> Tensor:
        """KL(posterior || prior) in nats: [M, steps]."""
        mean, raw_std = posterior.chunk(2, dim=-1)
        h = latents[..., : self.w_post.shape[1]]
        prior_mean, prior_raw_std = self.prior(h).chunk(2, dim=-1)
        prior_std = std(prior_raw_std)
        ratio, gap = std(raw_std) / prior_std, (mean - prior_mean) / prior_std
        return ((ratio.square() + gap.square() - 1) / 2 - ratio.log()).sum(-1)
