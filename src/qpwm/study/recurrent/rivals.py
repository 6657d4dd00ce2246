"""The losses that `ResponseCallback` is compared with. Each is taught in the same way as it is."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qpwm.sb3.lessons import Lesson, joined
from qpwm.sb3.response import ResponseCallback
from qpwm.sb3.reward import OwnEpisodes

_WIDTH = 128


class ShuffledResponses(ResponseCallback):
    """The null: the same forks and the same loss, with each result given to another cut."""

    def chances(self, targets: np.ndarray) -> np.ndarray:
        return super().chances(self._rng.permutation(targets))


class NextObservation(OwnEpisodes):
    """Predicts the next observation from the state and the action (Ni et al., 2024)."""

    name = "next-observation"

    def taught_steps(self, rewards: np.ndarray) -> np.ndarray:
        return np.arange(len(rewards) - 1)

    def new_lessons(self) -> list[Lesson]:
        return [lesson for lesson in super().new_lessons() if len(lesson.steps)]

    def new_head(self, policy: Any) -> nn.Module:
        inputs = 2 * policy.lstm_output_dim + self.tests()
        return nn.Sequential(
            nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, policy.features_dim)
        )

    def calibrate(self, targets: np.ndarray) -> bool:
        return True

    def losses(self, features: Tensor, states: Tensor, lessons: list[Lesson]) -> list[Tensor]:
        rows, steps, targets = joined(lessons)
        latents, following = states[rows, steps], features[rows, steps + 1].detach()
        actions = nn.functional.one_hot(self._tensor(targets[:, 0]).long(), self.tests())
        standardised = nn.functional.layer_norm(latents, latents.shape[1:])
        errors = self.head(torch.cat([latents, standardised, actions], 1)) - following
        return [errors.square().mean() / following.var(0).mean().clamp(min=1e-6)]
