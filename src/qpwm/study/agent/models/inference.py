"""One trained seed of a built-in backbone, as the planner and the audits use it."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel, feature_constants
from qpwm.study.agent.models.rssm import RecurrentModel, gaussian
from qpwm.study.config.settings import ModelSettings


class RecurrentInference(InferenceModel):
    """An inference model that calls a `RecurrentModel`'s methods, on a stack of one seed."""

    def __init__(self, backbone: type[RecurrentModel], weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights)
        deterministic, hidden = weights["w_post"].shape
        size = ModelSettings(deterministic, len(weights["w_z"]), hidden)
        self.n_actions, self.latent_size = len(weights["w_action"]), size.latent
        self._model = backbone([0], size, feature_constants(weights), self.n_actions)
        self._model.requires_grad_(False)
        self._model.load_state_dict({name: w[None] for name, w in weights.items()}, assign=True)

    def start(self, rows: int) -> Tensor:
        """Return the latents before the first observation, which are zeros."""
        return torch.zeros(rows, self.latent_size, device=self.device, dtype=self.dtype)

    def embed(self, observations: np.ndarray) -> Tensor:
        """Encode raw observations as evidence for the posterior."""
        return self._model.embed(self._features(observations)[None])[0]

    def observe(self, latents: Tensor, actions: Tensor, evidence: Tensor) -> Tensor:
        """Update the latents with an action and an observation. z is the posterior's mean."""
        model = self._model
        h = model.recur(*model.split(latents[None]), model.action_drive(actions[None]))
        z, _ = gaussian(model.observe(h, evidence[None]))
        return torch.cat([h, z], dim=-1)[0]

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Predict the latents after an action, with no observation."""
        return self._model.imagine(latents[None], actions[None])[0]

    def outcome(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the reward for arriving in each latent, and the chance of going on from it."""
        reward, logit = self._model.reward(latents[None]), self._model.continuation(latents[None])
        return reward.flatten(), logit.flatten().sigmoid()

    def value(self, latents: Tensor) -> Tensor:
        """Predict the discounted return that follows each latent."""
        return self._model.value(latents[None]).flatten()

    def predicted_features(self, latents: Tensor) -> Tensor | None:
        """Decode each latent's observation, or return None if the backbone has no decoder."""
        decoded = self._model.decode(latents[None])
        return None if decoded is None else decoded[0]
