"""Test-response regression: predict every test's outcome distribution (appendix G)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

from qpwm.study.agent.models.layers import MLP
from qpwm.study.agent.objectives.objective import (
    HEAD_WIDTH,
    MIXTURE_COMPONENTS,
    Objective,
    Supervision,
    take_levels,
)
from qpwm.study.config.settings import TrainingConfig
from qpwm.tasks.responses.profiles import RETURN_LEVELS

GUMBEL_TEMPERATURE, SORT_STRENGTH = 0.5, 1.0
_SCALE_UNIT = 0.1  # so that a fresh head's spread suits returns in [0, 1]


def response_regression(
    rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
) -> Objective:
    return (ReturnRegression if targets.profiles.scalar else OutcomeRegression)(
        rngs, config, targets
    )


class OutcomeRegression(Objective):
    """Cross-entropy to each test's categorical outcome."""

    responses: Tensor  # [H, K, T]: a softmax over a short last axis is slow

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.keep("responses", targets.profiles.targets().transpose(0, 2, 1).copy())
        self.head = MLP(rngs, config.model.latent, HEAD_WIDTH, self.responses[0].numel())

    def log_probabilities(self, latents: Tensor) -> Tensor:
        """[M, B, Z] -> [M, B, K, T]"""
        return self.head(latents).unflatten(-1, self.responses.shape[1:]).log_softmax(-2)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        surprise = -(self.responses[rows] * self.log_probabilities(latents)).sum(-2)
        return {"auxiliary": surprise.mean((1, 2))}


class MeanRegression(Objective):
    """Squared error to each test's mean outcome: in GridWorld, the expected corner coordinate."""

    means: Tensor  # [H, T, D]

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        responses, values = targets.profiles.targets(), targets.outcome_values
        self.keep(
            "means", responses.mean(2, keepdims=True) if values is None else responses @ values
        )
        self.head = MLP(rngs, config.model.latent, HEAD_WIDTH, self.means[0].numel())

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        means = self.means[rows]
        return {
            "auxiliary": (self.head(latents).view_as(means) - means).square().sum(-1).mean((1, 2))
        }


class ReturnRegression(Objective):
    """Wasserstein-1 between samples of a Gaussian mixture and each test's sampled returns."""

    capturable = False  # see soft_sort
    returns: Tensor  # [H, T, R], sorted, as stored
    pieces: Tensor  # [2, P] for each piece of [0, 1], its quantile in the samples and the returns
    widths: Tensor  # [P]

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.keep("returns", targets.profiles.levels()[0])
        (_, n_tests, n_returns), n_samples = self.returns.shape, config.training.return_samples
        self.n_uniforms = 2 * MIXTURE_COMPONENTS * n_samples
        self.head = MLP(rngs, config.model.latent, HEAD_WIDTH, n_tests * 3 * MIXTURE_COMPONENTS)
        # Both quantile functions are constant between these edges, in units of 1 / (n * R).
        edges = np.union1d(
            np.arange(n_samples + 1) * n_returns, np.arange(n_returns + 1) * n_samples
        )
        self.keep("pieces", np.stack([edges[:-1] // n_returns, edges[:-1] // n_samples]))
        self.keep("widths", np.diff(edges) / edges[-1])

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        from qpwm.study.agent.objectives.soft_sort import soft_sort  # only this head needs numba

        outputs = self.head(latents).view(len(latents), -1, 3, MIXTURE_COMPONENTS)
        logits, means, raw_scales = (part.contiguous() for part in outputs.unbind(2))
        draws = uniforms.to(latents.dtype).clamp(1e-6, 1 - 1e-6)
        for_gumbel, for_normal = draws.view(len(latents), 2, MIXTURE_COMPONENTS, -1).unbind(1)
        # An update's histories share their noise, which leaves the expected loss as it is. Then
        # softmax((logits + gumbel) / temperature) factors into `own` x `shared`, and the sums over
        # components are matrix products.
        own = ((logits - logits.detach().amax(-1, keepdim=True)) / GUMBEL_TEMPERATURE).exp()
        shared = (-(-for_gumbel.log()).log() / GUMBEL_TEMPERATURE).softmax(1)
        spread = own * _SCALE_UNIT * softplus(raw_scales)
        samples = ((own * means) @ shared).baddbmm_(
            spread, shared * torch.special.ndtri(for_normal)
        )
        samples = soft_sort((samples / (own @ shared)).flatten(0, 1), SORT_STRENGTH)

        returns = take_levels(self.returns, rows.flatten()).flatten(0, 1).mul_(1 / RETURN_LEVELS)
        ours, theirs = (
            x.gather(1, at.expand(len(x), -1))
            for x, at in zip((samples, returns), self.pieces, strict=True)
        )
        return {"auxiliary": ((ours - theirs).abs() @ self.widths).view(len(latents), -1).mean(1)}
