"""The TD-MPC-style model of appendix G: latent dynamics and value, no decoder.

The paper gives its style alone. Ours has the RSSM's filter without noise, since the task needs
memory, and an MLP that adds a step to the latent. From every step it imagines five, weighted by
powers of .8, each with reward, continuation, value and consistency terms. It has no policy.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Generator, Tensor

from qpwm.study.agent.models.backbone import PREDICTION_WEIGHT, Returns, Steps, actions_at, encoded
from qpwm.study.agent.models.gru import GruStack
from qpwm.study.agent.models.inference import InferenceGru, frozen_mlp, run_layers
from qpwm.study.agent.models.layers import MLP, take
from qpwm.study.config.settings import ModelSettings

DEPTH, DECAY = 5, 0.8  # of the latent rollout from every step, and of the weight on its errors


class InferenceDecoderFree(InferenceGru):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights)
        self._dynamics = frozen_mlp(weights, "dynamics")

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        inputs = torch.cat([latents, encoded(actions, self.n_actions, self.dtype)], dim=1)
        return run_layers(self._dynamics, inputs).add_(latents)


class DecoderFree(GruStack):
    """The encoder is deterministic, and an MLP steps its latent."""

    stochastic, frozen = False, InferenceDecoderFree

    def build(
        self, rngs: Sequence[Generator], size: ModelSettings, n_features: int, n_actions: int
    ) -> None:
        self.dynamics = MLP(rngs, size.latent + n_actions, size.hidden, size.hidden, size.latent)

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        return latents + self.dynamics(torch.cat([latents, self.one_hot(actions)], dim=-1))

    def errors(
        self, latents: Tensor, posterior: Tensor, steps: Steps, returns: Returns
    ) -> dict[str, Tensor]:
        """Each row's errors are summed over the rollout that starts there."""
        values = self.value(latents).squeeze(-1)
        targets = returns(values.detach())
        totals = {"value": (values - targets).square()}  # the returns bootstrap from these values
        imagined, weight = latents, torch.full_like(targets, (1 - DECAY) / (1 - DECAY**DEPTH))
        for depth in range(1, DEPTH + 1):
            actions, rewards, continues, target, seen = (
                part.roll(-depth, 1)
                for part in (steps.actions, steps.rewards, steps.continues, targets, latents)
            )
            imagined = self.imagine(imagined, actions)
            weight = weight * steps.has_next.roll(1 - depth, 1)
            errors = self.outcome_errors(imagined, rewards, continues)
            errors["value"] = (self.value(imagined).squeeze(-1) - target).square()
            errors["consistency"] = (imagined - seen.detach()).square().mean(-1)
            totals = {name: totals.get(name, 0) + weight * e for name, e in errors.items()}
            weight = DECAY * weight
        return totals

    def dynamics_weight(self, kl_weight: float) -> float:
        return PREDICTION_WEIGHT

    def successors(self, latents: Tensor, steps: Steps, rows: Tensor) -> Tensor:
        return self.imagine(take(latents, rows), actions_at(steps.actions, rows + 1))
