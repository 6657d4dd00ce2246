"""The TD-MPC-style model of appendix G: latent dynamics and value, no decoder.

The paper gives its style alone. Ours has the RSSM's filter without noise, since the task needs
memory, and an MLP that adds a step to the latent. From every step it imagines five, weighted by
powers of .8, each with reward, continuation, value and consistency terms. It has no policy.
"""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from qpwm.study.agent.models.backbone import (
    PREDICTION_WEIGHT,
    Returns,
    Steps,
    action_vectors,
    actions_at,
)
from qpwm.study.agent.models.layers import MLP, take
from qpwm.study.agent.models.rssm import RecurrentModel

DEPTH, DECAY = 5, 0.8  # of the latent rollout from every step, and of the weight on its errors


class DecoderFree(RecurrentModel):
    """A world model with a deterministic encoder, whose latent an MLP steps forward."""

    stochastic = False

    def add_layers(self, rngs: Sequence[Generator], n_features: int) -> None:
        """Create the MLP that steps the latent."""
        latent, hidden = self.size.latent, self.size.hidden
        self.dynamics = MLP(rngs, latent + self.n_actions, hidden, hidden, latent)

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Predict the next latent as this one plus the MLP's step."""
        vectors = action_vectors(actions, self.n_actions, latents.dtype)
        return latents + self.dynamics(torch.cat([latents, vectors], dim=-1))

    def errors(
        self, latents: Tensor, posteriors: Tensor, steps: Steps, returns: Returns
    ) -> dict[str, Tensor]:
        """Imagine `DEPTH` steps from every replay step, and sum each kind of error along them."""
        values = self.value(latents).squeeze(-1)
        targets = returns(values.detach())
        totals = {"value": (values - targets).square()}  # the returns bootstrap from these values
        imagined, weight = latents, torch.full_like(targets, (1 - DECAY) / (1 - DECAY**DEPTH))
        for depth in range(1, DEPTH + 1):
            # What really happened `depth` steps later. Past an episode's end the weight is 0.
            actions, rewards, continues, target, filtered = (
                part.roll(-depth, 1)
                for part in (steps.actions, steps.rewards, steps.continues, targets, latents)
            )
            weight = weight * steps.has_next.roll(1 - depth, 1)
            imagined = self.imagine(imagined, actions)
            errors = self.outcome_errors(imagined, rewards, continues)
            errors["value"] = (self.value(imagined).squeeze(-1) - target).square()
            errors["consistency"] = (imagined - filtered.detach()).square().mean(-1)
            totals = {name: totals.get(name, 0) + weight * error for name, error in errors.items()}
            weight = DECAY * weight
        return totals

    def dynamics_weight(self, kl_weight: float) -> float:
        """Return the weight on the consistency term, which is that of a head."""
        return PREDICTION_WEIGHT

    def successors(self, latents: Tensor, steps: Steps, rows: Tensor) -> Tensor:
        """Imagine each of these steps' next latent, under the action that the replay took."""
        return self.imagine(take(latents, rows), actions_at(steps.actions, rows + 1))
