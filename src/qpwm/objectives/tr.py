"""Test-response regression: predict every test's outcome distribution (appendix G)."""

from collections.abc import Sequence

from torch import Generator, Tensor

from qpwm.models.layers import MLP
from qpwm.objectives.objective import HEAD_WIDTH, Objective, Supervision


class TestResponseRegression(Objective):
    responses: Tensor  # [H, K, T]: a softmax over a short last axis is slow

    def __init__(self, rngs: Sequence[Generator], latent: int, targets: Supervision) -> None:
        super().__init__(rngs, latent, targets)
        self.keep("responses", targets.responses.transpose(0, 2, 1).copy())
        self.head = MLP(rngs, latent, HEAD_WIDTH, targets.responses[0].size)

    def forward(self, latents: Tensor, rows: Tensor) -> dict[str, Tensor]:
        responses = self.responses[rows]
        log_probabilities = self.head(latents).view_as(responses).log_softmax(-2)
        return {"auxiliary": -(responses * log_probabilities).sum(-2).mean((1, 2))}
