"""What our two backbones share as they are trained: a fused recurrent encoder f(h)."""

from collections.abc import Mapping, Sequence

import torch
from torch import Generator, Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from qpwm.study.agent.models.backbone import (
    PREDICTION_WEIGHT,
    Batch,
    Filtered,
    InferenceModel,
    Returns,
    Stack,
    Steps,
    encoded,
)
from qpwm.study.agent.models.layers import MLP, Linear, generators, initial, take
from qpwm.study.agent.models.recurrence import Weights, run_filter
from qpwm.study.config.settings import ModelSettings


class GruStack(Stack):
    """The latent is (h, z). Reward and continuation are those of arriving in it."""

    stochastic: bool  # whether z is sampled in training
    frozen: type[InferenceModel]
    feature_unit: Tensor

    def __init__(
        self,
        seeds: Sequence[int],
        size: ModelSettings,
        constants: Mapping[str, Tensor],
        n_actions: int,
    ) -> None:
        super().__init__()
        for name, constant in constants.items():  # of `features`; they are stored with the weights
            self.register_buffer(name, torch.stack([constant] * len(seeds)))
        rngs, n_features = generators(seeds, "model"), len(constants["feature_gain"])
        h, z, hidden = size.deterministic, size.stochastic, size.hidden
        # A GRU cell on (z, one-hot action), its input weights in two parts.
        self.w_action = initial(rngs, n_actions, 3 * h, fan_in=h)
        self.w_z = initial(rngs, z, 3 * h, fan_in=h)
        self.b_input = initial(rngs, 1, 3 * h, fan_in=h)
        self.recurrent = Linear(rngs, h, 3 * h)
        # The posterior's hidden layer is relu(encoder(observation) + h w_post).
        self.encoder = MLP(rngs, n_features, hidden, hidden)
        self.w_post = initial(rngs, h, hidden, fan_in=h)
        self.posterior = Linear(rngs, hidden, 2 * z)
        self.build(rngs, size, n_features, n_actions)
        self.reward = MLP(rngs, h + z, hidden, 1)
        self.continuation = MLP(rngs, h + z, hidden, 1)
        self.value = MLP(rngs, h + z, hidden, 1)

    def forward(
        self, widths: Sequence[int], batch: Batch, steps: Steps, returns: Returns, kl_weight: float
    ) -> Filtered:
        evidence = take(self.embed(steps.frames), batch.frame_of_step)
        # Supervised histories get no noise: their latent is the posterior-mean state.
        noise = evidence.new_zeros(*evidence.shape[:2], batch.noise.shape[-1])
        if self.stochastic:
            rows = batch.packed[..., None].expand_as(batch.noise)
            noise.scatter_add_(1, rows, batch.noise.to(evidence.dtype))
        packed, posterior = self.filter(widths, evidence, batch.actions, noise)
        latents, posterior = take(packed, batch.packed), take(posterior, batch.packed)
        errors = self.errors(latents, posterior, steps, returns)
        means = (torch.stack(list(errors.values())) * batch.weights.to(latents.dtype)).sum(-1)
        terms = dict(zip(errors, means, strict=True))
        loss = PREDICTION_WEIGHT * means[:-1].sum(0) + self.dynamics_weight(kl_weight) * means[-1]

        def replay_means() -> Tensor:
            mean = posterior.chunk(2, dim=-1)[0]
            return torch.cat([latents[..., : -mean.shape[-1]], mean], dim=-1)

        return Filtered(loss, terms, packed, replay_means)

    def embed(self, frames: Tensor) -> Tensor:
        return self.encoder(frames)

    def build(
        self, rngs: Sequence[Generator], size: ModelSettings, n_features: int, n_actions: int
    ) -> None:
        """Add the backbone's own layers."""
        raise NotImplementedError

    def errors(
        self, latents: Tensor, posterior: Tensor, steps: Steps, returns: Returns
    ) -> dict[str, Tensor]:
        """[M, R] each. The last has the weight `dynamics_weight`, and the others are heads'."""
        raise NotImplementedError

    def dynamics_weight(self, kl_weight: float) -> float:
        raise NotImplementedError

    def successors(self, latents: Tensor, steps: Steps, rows: Tensor) -> Tensor:
        """Vectors whose Euclidean distance is W2 between these steps' predicted next states."""
        raise NotImplementedError

    def filter(
        self, widths: Sequence[int], evidence: Tensor, actions: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Latents and posteriors of a packed batch. With zero noise z is the posterior mean."""
        drive = torch.baddbmm(self.b_input, self.one_hot(actions), self.w_action)
        weights = Weights(
            self.w_z,
            self.recurrent.weight,
            self.recurrent.bias,
            self.w_post,
            self.posterior.weight,
            self.posterior.bias,
        )
        return run_filter(widths, drive, evidence, noise, weights)

    def one_hot(self, actions: Tensor) -> Tensor:
        return encoded(actions, self.w_action.shape[1], self.w_action.dtype)

    def outcome_errors(
        self, latents: Tensor, rewards: Tensor, continues: Tensor
    ) -> dict[str, Tensor]:
        return {
            "reward": (self.reward(latents).squeeze(-1) - rewards).square(),
            "continuation": binary_cross_entropy_with_logits(
                self.continuation(latents).squeeze(-1), continues, reduction="none"
            ),
        }
