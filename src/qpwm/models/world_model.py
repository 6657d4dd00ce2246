"""What both backbones share as they are trained: the recurrent encoder f(h)."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from qpwm.models.layers import MLP, Linear, generators, initial
from qpwm.models.recurrence import Weights, run_filter
from qpwm.settings import ModelSettings

PREDICTION_WEIGHT = 5.0  # on the error of each head
RETURN_LAMBDA = 0.95

Returns = Callable[[Tensor], Tensor]  # each step's value -> its lambda-return


class Steps(NamedTuple):
    """A batch's replay steps, episode after episode: [M, R] each, but for `frames`."""

    frames: Tensor  # [M, F, features]
    frame_of_row: Tensor
    actions: Tensor  # that led to each step
    rewards: Tensor
    continues: Tensor
    has_next: Tensor  # 0 at an episode's last step, and in padding


class WorldModel(nn.Module):
    """The latent is (h, z). Reward and continuation are those of arriving in it."""

    stochastic: bool  # whether z is sampled in training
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
        choices = torch.arange(self.w_action.shape[1], device=actions.device)
        return (actions[..., None] == choices).to(self.w_action.dtype)

    def outcome_errors(
        self, latents: Tensor, rewards: Tensor, continues: Tensor
    ) -> dict[str, Tensor]:
        return {
            "reward": (self.reward(latents).squeeze(-1) - rewards).square(),
            "continuation": binary_cross_entropy_with_logits(
                self.continuation(latents).squeeze(-1), continues, reduction="none"
            ),
        }
