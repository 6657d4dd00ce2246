"""The loss of a stack of seeds on one batch: L_WM, plus a coefficient times the objective."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from qpwm.models.decoder_free import DecoderFree
from qpwm.models.features import features, fit_features
from qpwm.models.layers import generators, take
from qpwm.models.rssm import RSSM
from qpwm.models.world_model import PREDICTION_WEIGHT, RETURN_LAMBDA, Steps, WorldModel
from qpwm.objectives import is_supervised, load_objective
from qpwm.objectives.objective import Supervision
from qpwm.settings import Recipe
from qpwm.training.batches import Batch, Experience, longest_of

BACKBONES: dict[str, type[WorldModel]] = {"rssm": RSSM, "tdmpc": DecoderFree}


class Learner(nn.Module):
    """The replay is held as buffers, so it moves to the device with the weights."""

    bank: Tensor  # [O, features]
    rewards: Tensor  # [steps]
    continues: Tensor  # [steps]
    has_next: Tensor  # [steps]
    decay: Tensor  # [L, L], (discount * lambda)^(row - column) on and below the diagonal

    def __init__(
        self,
        recipe: Recipe,
        seeds: Sequence[int],
        experience: Experience,
        supervision: Supervision | None,
    ) -> None:
        super().__init__()
        self._recipe = recipe
        frames, longest = experience.histories.observations, longest_of(experience, supervision)
        constants = fit_features(experience.features, experience.bank, frames)
        bank = features(torch.tensor(experience.bank), constants)
        self.register_buffer("bank", bank, persistent=False)
        backbone = BACKBONES[recipe.condition.backbone]
        self.model = backbone(seeds, recipe.model, constants, experience.n_actions)
        self.objective = None
        if recipe.condition.objective:
            objective = load_objective(recipe.condition.objective)
            rngs = generators(seeds, "objective")
            self.objective = objective(rngs, recipe, supervision)

        has_next = np.ones(len(experience.rewards))
        has_next[experience.histories.offsets[1:] - 1] = 0
        lags = np.abs(np.subtract.outer(np.arange(longest), np.arange(longest)))
        for name, values in {
            "rewards": experience.rewards,
            "continues": ~experience.terminal,
            "has_next": has_next,
            "decay": np.tril((recipe.training.discount * RETURN_LAMBDA) ** lags),
        }.items():
            tensor = torch.tensor(values, dtype=torch.get_default_dtype())
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, widths: Sequence[int], batch: Batch) -> dict[str, Tensor]:
        """The "loss" [M], its terms and diagnostics. Model terms are means over replay steps."""
        frames = self.bank.index_select(0, batch.frames.flatten()).unflatten(0, batch.frames.shape)
        evidence = take(self.model.encoder(frames), batch.frame_of_step)
        # Supervised histories get no noise: their latent is the posterior-mean state.
        noise = evidence.new_zeros(*evidence.shape[:2], batch.noise.shape[-1])
        if self.model.stochastic:
            rows = batch.packed[..., None].expand_as(batch.noise)
            noise.scatter_add_(1, rows, batch.noise.to(evidence.dtype))
        all_latents, posterior = self.model.filter(widths, evidence, batch.actions, noise)

        latents, source = take(all_latents, batch.packed), batch.source
        steps = Steps(
            frames,
            batch.frame_of_step.gather(1, batch.packed),
            batch.actions.gather(1, batch.packed),
            self.rewards[source],
            self.continues[source],
            self.has_next[source] * (batch.weights > 0),
        )
        returns = partial(self._lambda_returns, steps, batch.cell)
        posterior = take(posterior, batch.packed)
        errors = self.model.errors(latents, posterior, steps, returns)
        means = (torch.stack(list(errors.values())) * batch.weights.to(latents.dtype)).sum(-1)
        terms = dict(zip(errors, means, strict=True))
        weight = self.model.dynamics_weight(self._recipe.training.kl_weight)
        loss = PREDICTION_WEIGHT * means[:-1].sum(0) + weight * means[-1]

        if self.objective is not None:
            if is_supervised(self._recipe.condition.objective):
                terms |= self.objective(take(all_latents, batch.finals), batch.rows, batch.uniforms)
            else:
                mean = posterior.chunk(2, dim=-1)[0]  # in place of the sample, as above
                latents = torch.cat([latents[..., : -mean.shape[-1]], mean], dim=-1)
                terms |= self.objective(self.model, latents, steps, batch.uniforms)
            loss = loss + self._recipe.condition.coefficient * terms["auxiliary"]
        return {"loss": loss, **terms}

    def _lambda_returns(self, steps: Steps, cell: Tensor, values: Tensor) -> Tensor:
        """Each value plus the decayed sum of the TD errors from there to its episode's end."""
        on_arrival = steps.rewards + self._recipe.training.discount * steps.continues * values
        td_errors = (on_arrival.roll(-1, 1) - values) * steps.has_next
        grid = values.new_zeros(len(values), self._recipe.training.batch * len(self.decay))
        grid = grid.scatter_add_(1, cell, td_errors).unflatten(1, (-1, len(self.decay)))
        return values + (grid @ self.decay).flatten(1).gather(1, cell)
