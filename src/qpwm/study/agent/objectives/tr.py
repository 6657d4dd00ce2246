"""Test-response regression: predict every test's outcome distribution (appendix G)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

from qpwm.losses.response_head import surprise
from qpwm.study.agent.models.layers import MLP
from qpwm.study.agent.objectives.objective import (
    HEAD_WIDTH,
    MIXTURE_COMPONENTS,
    Objective,
    Supervision,
    take_levels,
)
from qpwm.study.config.settings import TrainingConfig
from qpwm.tasks.responses.pairs import equal_shares
from qpwm.tasks.responses.profiles import RETURN_LEVELS

GUMBEL_TEMPERATURE, SORT_STRENGTH = 0.5, 1.0
_SCALE_UNIT = 0.1  # so that a fresh head's spread suits returns in [0, 1]


def response_regression(
    rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
) -> Objective:
    """Make the TR objective that suits the task's tests: for returns, or for categories."""
    if targets.profiles.scalar:
        return ReturnRegression(rngs, config, targets)
    return OutcomeRegression(rngs, config, targets)


class OutcomeRegression(Objective):
    """TR for categorical outcomes, in which a head predicts every test's distribution."""

    responses: Tensor  # [H, K, T]: a softmax over a short last axis is slow

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.keep("responses", targets.profiles.targets().transpose(0, 2, 1).copy())
        self.head = MLP(rngs, config.model.latent, HEAD_WIDTH, self.responses[0].numel())

    def log_probabilities(self, latents: Tensor) -> Tensor:
        """Predict from latents [M, B, Z] the log-chance of each test's outcomes, [M, B, K, T]."""
        return self.head(latents).unflatten(-1, self.responses.shape[1:]).log_softmax(-2)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute the mean cross-entropy from the tests' true responses to the predicted ones."""
        surprises = surprise(self.log_probabilities(latents), self.responses[rows])
        return {"auxiliary": surprises.mean((1, 2))}


class ShuffledRegression(Objective):
    """The null in which TR is given the responses of other histories, drawn as a batch's are.

    Shuffling within the batch would leave some histories their own, which is enough to learn from.
    """

    edges: Tensor  # [H - 1] that share out [0, 1] among the histories

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.regression = response_regression(rngs, config, targets)
        self.capturable = self.regression.capturable
        self.n_uniforms = config.training.auxiliary_batch + self.regression.n_uniforms
        self.keep("edges", equal_shares(targets.pairs.groups).cumsum()[:-1])

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute TR's loss against the responses of histories that are drawn afresh."""
        for_rows, rest = uniforms.tensor_split([rows.shape[1]], dim=1)
        return self.regression(latents, torch.bucketize(for_rows.contiguous(), self.edges), rest)


class MeanRegression(Objective):
    """The control in which TR predicts only each test's mean outcome.

    In GridWorld that is the expected coordinate of the corner.
    """

    means: Tensor  # [H, T, D]

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        responses, values = targets.profiles.targets(), targets.outcome_values
        means = responses.mean(2, keepdims=True) if values is None else responses @ values
        self.keep("means", means)
        self.head = MLP(rngs, config.model.latent, HEAD_WIDTH, self.means[0].numel())

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute the head's squared error in predicting each test's mean outcome."""
        means = self.means[rows]
        errors = self.head(latents).view_as(means) - means
        return {"auxiliary": errors.square().sum(-1).mean((1, 2))}


class ReturnRegression(Objective):
    """TR for scalar returns, in which a head predicts a Gaussian mixture for every test."""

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
        """Compute the Wasserstein-1 distance from the mixtures' samples to the tests' returns."""
        from qpwm.study.agent.objectives.soft_sort import soft_sort  # only this head needs numba

        outputs = self.head(latents).view(len(latents), -1, 3, MIXTURE_COMPONENTS)
        logits, means, raw_scales = (part.contiguous() for part in outputs.unbind(2))
        draws = uniforms.to(latents.dtype).clamp(1e-6, 1 - 1e-6)
        for_gumbel, for_normal = draws.view(len(latents), 2, MIXTURE_COMPONENTS, -1).unbind(1)
        # An update's histories share their noise, which leaves the expected loss as it is. Then
        # softmax((logits + gumbel) / temperature) factors into `by_history` x `by_sample`, and the
        # sums over components are matrix products.
        by_history = ((logits - logits.detach().amax(-1, keepdim=True)) / GUMBEL_TEMPERATURE).exp()
        by_sample = (-(-for_gumbel.log()).log() / GUMBEL_TEMPERATURE).softmax(1)
        spread = by_history * _SCALE_UNIT * softplus(raw_scales)
        samples = ((by_history * means) @ by_sample).baddbmm_(
            spread, by_sample * torch.special.ndtri(for_normal)
        )
        samples = soft_sort((samples / (by_history @ by_sample)).flatten(0, 1), SORT_STRENGTH)

        returns = take_levels(self.returns, rows.flatten()).flatten(0, 1).mul_(1 / RETURN_LEVELS)
        in_samples, in_returns = self.pieces
        predicted = samples.gather(1, in_samples.expand(len(samples), -1))
        observed = returns.gather(1, in_returns.expand(len(returns), -1))
        wasserstein = (predicted - observed).abs() @ self.widths
        return {"auxiliary": wasserstein.view(len(latents), -1).mean(1)}
