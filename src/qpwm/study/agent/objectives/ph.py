"""Privileged hidden-state regression: squared error to the hidden variable (appendix G)."""

from collections.abc import Sequence

from torch import Generator, Tensor

from qpwm.study.agent.models.layers import MLP
from qpwm.study.agent.objectives.objective import HEAD_WIDTH, Objective, Supervision
from qpwm.study.config.settings import TrainingConfig


class StateRegression(Objective):
    """PH, in which a head on the latent predicts the mean of the hidden variable.

    With `targets: realised` each belief is certain of the truth, so its mean is the true value.
    """

    hidden: Tensor  # [H, D]

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.keep("hidden", targets.beliefs @ targets.belief_target.values)
        self.head = MLP(rngs, config.model.latent, HEAD_WIDTH, self.hidden.shape[1])

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute the head's mean squared error in predicting the hidden variable."""
        return {"auxiliary": (self.head(latents) - self.hidden[rows]).square().sum(-1).mean(-1)}
