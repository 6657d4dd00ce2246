"""Deep bisimulation for control (Zhang et al., 2021), on transitions of the replay.

The L1 distance of two latents is regressed on |r_i - r_j| + discount * W2(P_i, P_j), where P is the
model's next-state distribution and takes no gradient. It needs no simulator.
"""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from qpwm.losses.distances import squared_distances
from qpwm.study.agent.models.backbone import Steps
from qpwm.study.agent.models.layers import take
from qpwm.study.agent.models.rssm import RecurrentModel
from qpwm.study.agent.objectives.objective import Objective, manhattan
from qpwm.study.config.settings import TrainingConfig


class Bisimulation(Objective):
    """Makes the L1 distances of the replay's latents match a bisimulation metric."""

    def __init__(self, rngs: Sequence[Generator], config: TrainingConfig, targets: None) -> None:
        super().__init__(rngs, config, targets)
        self.n_uniforms, self._discount = config.training.auxiliary_batch, config.training.discount

    def forward(
        self, model: RecurrentModel, latents: Tensor, steps: Steps, uniforms: Tensor
    ) -> dict[str, Tensor]:
        """Compute the mean squared error over all pairs of transitions drawn from the batch."""
        # Draw uniformly among the steps that have a next one, with no shape that depends on data.
        count = (steps.has_next > 0).cumsum(1)
        drawn = (uniforms.double() * count[:, -1:]).long()
        rows = (count[:, None, :] <= drawn[..., None]).sum(-1)
        with torch.no_grad():
            rewards = steps.rewards.gather(1, rows + 1)
            following = model.successors(latents, steps, rows)
            wasserstein = squared_distances(following).clamp(min=0).sqrt()
            targets = (rewards[:, :, None] - rewards[:, None]).abs() + self._discount * wasserstein
        errors = (manhattan(take(latents, rows)) - targets).triu(1)
        n_pairs = rows.shape[1] * (rows.shape[1] - 1) / 2
        return {"auxiliary": errors.square().sum((1, 2)) / n_pairs}
