"""The loss of a stack of seeds on one batch: L_WM, plus a coefficient times the objective."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from qpwm.study.agent.models.backbone import BOUNDS, RETURN_LAMBDA, SHAPE, Batch, Steps, actions_at
from qpwm.study.agent.models.features import features, fit_features
from qpwm.study.agent.models.layers import generators, take
from qpwm.study.agent.models.loading import new_stack
from qpwm.study.agent.objectives import is_supervised, load_objective
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience, VectorActionExperience, longest_sequence
from qpwm.study.config.settings import TrainingConfig


class Learner(nn.Module):
    """A world model and its auxiliary objective, which together turn a batch into a loss.

    The replay is held as buffers, so it moves to the device with the weights.
    """

    bank: Tensor  # [O, features]
    rewards: Tensor  # [steps]
    continues: Tensor  # [steps]
    has_next: Tensor  # [steps]
    decay: Tensor  # [L, L], (discount * lambda)^(row - column) on and below the diagonal

    def __init__(
        self,
        config: TrainingConfig,
        seeds: Sequence[int],
        experience: Experience,
        supervision: Supervision | None,
    ) -> None:
        super().__init__()
        self._config = config
        self._supervised = is_supervised(config.condition.objective)  # torch 2.6 cannot trace it
        frames, longest = (
            experience.histories.observations,
            longest_sequence(experience, supervision),
        )
        constants = fit_features(experience.features, experience.bank, frames)
        bank = features(torch.tensor(experience.bank), constants)
        self.register_buffer("bank", bank, persistent=False)
        if isinstance(experience, VectorActionExperience):
            constants[BOUNDS] = torch.tensor(experience.action_bounds, dtype=bank.dtype)
        if config.condition.backbone == "rssm-conv":
            constants[SHAPE] = torch.tensor(experience.bank.shape[1:])
        self.model = new_stack(
            config.condition.backbone, seeds, config.model, constants, experience.n_actions
        )
        self.objective = None
        if config.condition.objective:
            objective = load_objective(config.condition.objective)
            rngs = generators(seeds, "objective")
            self.objective = objective(rngs, config, supervision)

        has_next = np.ones(len(experience.rewards))
        has_next[experience.histories.offsets[1:] - 1] = 0
        lags = np.abs(np.subtract.outer(np.arange(longest), np.arange(longest)))
        for name, values in {
            "rewards": experience.rewards,
            "continues": ~experience.terminal,
            "has_next": has_next,
            "decay": np.tril((config.training.discount * RETURN_LAMBDA) ** lags),
        }.items():
            tensor = torch.tensor(values, dtype=torch.get_default_dtype())
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, widths: Sequence[int], batch: Batch) -> dict[str, Tensor]:
        """Compute each seed's "loss" [M] on a batch, with its terms and diagnostics, by name.

        The world model's terms are means over the replay's steps.
        """
        steps = Steps(
            self.bank.index_select(0, batch.frames.flatten()).unflatten(0, batch.frames.shape),
            batch.frame_of_step.gather(1, batch.packed),
            actions_at(batch.actions, batch.packed),
            self.rewards[batch.source],
            self.continues[batch.source],
            self.has_next[batch.source] * (batch.weights > 0),
        )
        returns = partial(self._lambda_returns, steps, batch.cell)
        kl_weight = self._config.training.kl_weight
        loss, terms, latents, replay_means = self.model(widths, batch, steps, returns, kl_weight)
        if self.objective is not None:
            if self._supervised:
                auxiliary = self.objective(take(latents, batch.finals), batch.rows, batch.uniforms)
            else:
                auxiliary = self.objective(self.model, replay_means(), steps, batch.uniforms)
            terms |= auxiliary
            loss = loss + self._config.condition.coefficient * terms["auxiliary"]
        return {"loss": loss, **terms}

    def _lambda_returns(self, steps: Steps, cell: Tensor, values: Tensor) -> Tensor:
        """Compute each replay step's lambda-return, which is the value head's target.

        It is the step's value plus the decayed sum of the TD errors from there to its episode's
        end. `cell` places each step in a grid of episodes by time, so that the sums are one
        product.
        """
        on_arrival = steps.rewards + self._config.training.discount * steps.continues * values
        td_errors = (on_arrival.roll(-1, 1) - values) * steps.has_next
        grid = values.new_zeros(len(values), self._config.training.batch * len(self.decay))
        grid = grid.scatter_add_(1, cell, td_errors).unflatten(1, (-1, len(self.decay)))
        return values + (grid @ self.decay).flatten(1).gather(1, cell)
