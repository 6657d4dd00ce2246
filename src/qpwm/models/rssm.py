"""The recurrent state-space model of section 5, as it is trained."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from qpwm.models.features import squared_errors
from qpwm.models.layers import MLP, Linear, generators, initial
from qpwm.models.recurrence import Weights, run_filter, std
from qpwm.settings import ModelSettings

PREDICTION_WEIGHT = 5.0  # on each of the four heads; the KL weight is a setting
RETURN_LAMBDA = 0.95


class RSSM(nn.Module):
    """The latent is (h, z). Reward and continuation are those of arriving in it."""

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
        self.prior = MLP(rngs, h, hidden, 2 * z)
        self.observation = MLP(rngs, h + z, hidden, n_features)
        self.reward = MLP(rngs, h + z, hidden, 1)
        self.continuation = MLP(rngs, h + z, hidden, 1)
        self.value = MLP(rngs, h + z, hidden, 1)

    def filter(
        self, widths: Sequence[int], evidence: Tensor, actions: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Latents and posteriors of a packed batch. With zero noise z is the posterior mean."""
        one_hot = actions[..., None] == torch.arange(self.w_action.shape[1], device=actions.device)
        drive = torch.baddbmm(self.b_input, one_hot.to(evidence.dtype), self.w_action)
        weights = Weights(
            self.w_z,
            self.recurrent.weight,
            self.recurrent.bias,
            self.w_post,
            self.posterior.weight,
            self.posterior.bias,
        )
        return run_filter(widths, drive, evidence, noise, weights)

    def prediction_errors(
        self,
        latents: Tensor,
        frames: Tensor,
        frame_of_row: Tensor,
        rewards: Tensor,
        continues: Tensor,
    ) -> dict[str, Tensor]:
        """[M, steps] each."""
        return {
            "observation": squared_errors(
                self.observation, self.feature_unit, latents, frames, frame_of_row
            ),
            "reward": (self.reward(latents).squeeze(-1) - rewards).square(),
            "continuation": binary_cross_entropy_with_logits(
                self.continuation(latents).squeeze(-1), continues, reduction="none"
            ),
        }

    def kl(self, latents: Tensor, posterior: Tensor) -> Tensor:
        """KL(posterior || prior) in nats: [M, steps]."""
        mean, raw_std = posterior.chunk(2, dim=-1)
        h = latents[..., : self.w_post.shape[1]]
        prior_mean, prior_raw_std = self.prior(h).chunk(2, dim=-1)
        prior_std = std(prior_raw_std)
        ratio, gap = std(raw_std) / prior_std, (mean - prior_mean) / prior_std
        return ((ratio.square() + gap.square() - 1) / 2 - ratio.log()).sum(-1)
