"""The recurrent state-space model (RSSM) of section 5, and its loss L_WM.

The latent is (h, z): a GRU's state h and a Gaussian variable z. After an action a, and the
observation x that follows it, the model takes these steps:

    h = GRU(h, (z, a))       `recur`
    z ~ q(z | h, x)          `observe`: the posterior
    z ~ p(z | h)             `imagine`: the prior, for when there is no observation

Heads on (h, z) predict the observation, the reward, whether the episode goes on, and the value.
L_WM is 5 times the sum of their errors, plus `kl_weight` times KL(q || p).

Every weight and every tensor has a first axis M, for the seeds that are trained side by side.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Generator, Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from qpwm.study.agent.models.backbone import (
    PREDICTION_WEIGHT,
    Batch,
    Filtered,
    Returns,
    Stack,
    Steps,
    action_vectors,
)
from qpwm.study.agent.models.features import squared_errors
from qpwm.study.agent.models.layers import MLP, Linear, generators, initial_weights, take
from qpwm.study.config.settings import ModelSettings

MIN_STD = 0.1


def gaussian(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Read a layer's outputs as the mean and standard deviation of a diagonal Gaussian."""
    mean, raw_std = outputs.chunk(2, dim=-1)
    return mean, softplus(raw_std.contiguous()) + MIN_STD  # on strided rows softplus is slow


def kl_divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    """Compute KL(posterior || prior) in nats, for Gaussians in the form that `gaussian` reads."""
    (mean, std), (prior_mean, prior_std) = gaussian(posterior), gaussian(prior)
    ratio, gap = std / prior_std, (mean - prior_mean) / prior_std
    return ((ratio.square() + gap.square() - 1) / 2 - ratio.log()).sum(-1)


class RecurrentModel(Stack):
    """The RSSM's encoder f(h) and its scalar heads, which the decoder-free model shares.

    The reward and the continuation that a latent predicts are those of arriving in it.
    """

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
        self.size, self.n_actions = size, n_actions
        rngs, n_features = generators(seeds, "model"), len(constants["feature_gain"])
        h, z, hidden = size.deterministic, size.stochastic, size.hidden
        # The GRU. Its input is (z, action), and each of the two has a weight.
        self.w_action = initial_weights(rngs, n_actions, 3 * h, fan_in=h)
        self.w_z = initial_weights(rngs, z, 3 * h, fan_in=h)
        self.b_input = initial_weights(rngs, 1, 3 * h, fan_in=h)
        self.recurrent = Linear(rngs, h, 3 * h)
        # The posterior. Its hidden layer is relu(encoder(observation) + h w_post).
        self.encoder = MLP(rngs, n_features, hidden, hidden)
        self.w_post = initial_weights(rngs, h, hidden, fan_in=h)
        self.posterior = Linear(rngs, hidden, 2 * z)
        self.add_layers(rngs, n_features)
        self.reward = MLP(rngs, h + z, hidden, 1)
        self.continuation = MLP(rngs, h + z, hidden, 1)
        self.value = MLP(rngs, h + z, hidden, 1)

    def split(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Split latents into h and z."""
        return latents[..., : self.size.deterministic], latents[..., self.size.deterministic :]

    def encoder_inputs(self, frames: Tensor) -> Tensor:
        """Prepare observations' features for the encoder. By default they go in as they are."""
        return frames

    def embed(self, frames: Tensor) -> Tensor:
        """Encode observations [M, F, features] as evidence [M, F, hidden] for the posterior."""
        return self.encoder(self.encoder_inputs(frames))

    def action_drive(self, actions: Tensor) -> Tensor:
        """Compute what the actions, with the input's bias, add to the GRU's three gates."""
        vectors = action_vectors(actions, self.n_actions, self.w_action.dtype)
        return torch.baddbmm(self.b_input, vectors, self.w_action)

    def recur(self, h: Tensor, z: Tensor, drive: Tensor) -> Tensor:
        """Compute the next h as `torch.nn.GRUCell` does, from z and the action's `drive`."""
        input_reset, input_update, input_new = torch.baddbmm(drive, z, self.w_z).chunk(3, dim=-1)
        h_reset, h_update, h_new = self.recurrent(h).chunk(3, dim=-1)
        reset, update = (input_reset + h_reset).sigmoid(), (input_update + h_update).sigmoid()
        new = (input_new + reset * h_new).tanh()
        return torch.lerp(new, h, update)  # update * h + (1 - update) * new

    def observe(self, h: Tensor, evidence: Tensor) -> Tensor:
        """Compute the posterior q(z | h, x), in the form that `gaussian` reads."""
        return self.posterior(torch.baddbmm(evidence, h, self.w_post).relu())

    def filter(
        self, widths: Sequence[int], drives: Tensor, evidence: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the model along a packed batch, and return every step's latent and posterior.

        The `widths[t]` rows of time t continue the first rows of time t - 1. Where `noise` is
        zero, z is the posterior's mean.
        """
        h, z = self.split(evidence.new_zeros(len(evidence), widths[0], self.size.latent))
        hs, zs, posteriors = [], [], []
        by_time = (part.split(list(widths), dim=1) for part in (drives, evidence, noise))
        for width, drive_t, evidence_t, noise_t in zip(widths, *by_time, strict=True):
            h = self.recur(h[:, :width], z[:, :width], drive_t)
            posterior = self.observe(h, evidence_t)
            mean, std = gaussian(posterior)
            z = mean + std * noise_t
            hs.append(h)
            zs.append(z)
            posteriors.append(posterior)
        return torch.cat([torch.cat(hs, 1), torch.cat(zs, 1)], dim=-1), torch.cat(posteriors, 1)

    def forward(
        self, widths: Sequence[int], batch: Batch, steps: Steps, returns: Returns, kl_weight: float
    ) -> Filtered:
        """Filter the whole batch, and compute L_WM as a mean over the replay's steps in it."""
        evidence = take(self.embed(steps.frames), batch.frame_of_step)
        noise = (batch.noise if self.stochastic else torch.zeros_like(batch.noise)).to(evidence)
        drives = self.action_drive(batch.actions)
        all_latents, all_posteriors = self.filter(widths, drives, evidence, noise)
        latents, posteriors = take(all_latents, batch.packed), take(all_posteriors, batch.packed)

        errors = self.errors(latents, posteriors, steps, returns)
        means = (torch.stack(list(errors.values())) * batch.weights.to(latents.dtype)).sum(-1)
        heads, dynamics = means[:-1].sum(0), means[-1]
        loss = PREDICTION_WEIGHT * heads + self.dynamics_weight(kl_weight) * dynamics

        def replay_means() -> Tensor:
            """Return the replay's latents with the posterior's mean in place of each sample z."""
            return torch.cat([self.split(latents)[0], gaussian(posteriors)[0]], dim=-1)

        return Filtered(loss, dict(zip(errors, means, strict=True)), all_latents, replay_means)

    def outcome_errors(
        self, latents: Tensor, rewards: Tensor, continues: Tensor
    ) -> dict[str, Tensor]:
        """Compute the reward head's squared error and the continuation head's cross-entropy."""
        return {
            "reward": (self.reward(latents).squeeze(-1) - rewards).square(),
            "continuation": binary_cross_entropy_with_logits(
                self.continuation(latents).squeeze(-1), continues, reduction="none"
            ),
        }

    def decode(self, latents: Tensor) -> Tensor | None:
        """Predict the observation's features, in units of `feature_unit`, if there is a decoder."""
        return None

    @abstractmethod
    def add_layers(self, rngs: Sequence[Generator], n_features: int) -> None:
        """Create the layers that only this backbone has."""

    @abstractmethod
    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Predict the latent after an action, with no observation and no sampling."""

    @abstractmethod
    def errors(
        self, latents: Tensor, posteriors: Tensor, steps: Steps, returns: Returns
    ) -> dict[str, Tensor]:
        """Compute each term of L_WM at every replay step, [M, R]. The dynamics' term is last."""

    @abstractmethod
    def dynamics_weight(self, kl_weight: float) -> float:
        """Return the weight in L_WM of the last term of `errors`."""

    @abstractmethod
    def successors(self, latents: Tensor, steps: Steps, rows: Tensor) -> Tensor:
        """Describe the predicted next state of these replay steps, for bisimulation.

        The Euclidean distance of two descriptions is the Wasserstein-2 distance of the predictions.
        """


class RSSM(RecurrentModel):
    """The paper's world model, which adds a prior over z and a decoder of observations."""

    stochastic = True

    def add_layers(self, rngs: Sequence[Generator], n_features: int) -> None:
        """Create the prior and the decoder."""
        size = self.size
        self.prior = MLP(rngs, size.deterministic, size.hidden, 2 * size.stochastic)
        self.observation = MLP(rngs, size.latent, size.hidden, n_features)

    def imagine(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Predict the next latent: the GRU's next h, and the mean of the prior p(z | h)."""
        h = self.recur(*self.split(latents), self.action_drive(actions))
        return torch.cat([h, gaussian(self.prior(h))[0]], dim=-1)

    def decode(self, latents: Tensor) -> Tensor:
        """Predict the observation's features, in units of `feature_unit`."""
        return self.observation(latents)

    def errors(
        self, latents: Tensor, posteriors: Tensor, steps: Steps, returns: Returns
    ) -> dict[str, Tensor]:
        """Compute the four heads' errors and the KL divergence at every replay step."""
        values, h = self.value(latents).squeeze(-1), self.split(latents)[0]
        return {
            "observation": squared_errors(
                self.observation, self.feature_unit, latents, steps.frames, steps.frame_of_row
            ),
            **self.outcome_errors(latents, steps.rewards, steps.continues),
            "value": (values - returns(values.detach())).square(),
            "kl": kl_divergence(posteriors, self.prior(h)),
        }

    def dynamics_weight(self, kl_weight: float) -> float:
        """Return the weight on the KL divergence."""
        return kl_weight

    def successors(self, latents: Tensor, steps: Steps, rows: Tensor) -> Tensor:
        """Describe each step's next state by its h, which is certain, and the prior over its z."""
        h = self.split(take(latents, rows + 1))[0]
        return torch.cat([h, *gaussian(self.prior(h))], dim=-1)
