"""A user's loss: a plain function or module for one model, which asks for its inputs by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn

from qpwm.errors import QpwmError
from qpwm.plugins import asked_for, load_object
from qpwm.study.agent.objectives.objective import PairObjective, Supervision
from qpwm.study.config.settings import TrainingConfig

_INPUTS = "latents", "test_distances", "responses", "beliefs"


class CustomObjective(PairObjective):
    """A user's loss as an objective, with one copy of it for each seed.

    Torch's generator is seeded for each call, so a run repeats.
    """

    n_uniforms, capturable = 1, False
    responses: Tensor
    beliefs: Tensor

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self._source = source = str(config.condition.objective)
        user_loss = load_object(source)
        n_tests, n_outcomes = targets.profiles.targets([0]).shape[1:]
        sizes = {"latent_size": config.model.latent, "n_tests": n_tests, "n_outcomes": n_outcomes}
        sizes["n_values"] = targets.beliefs.shape[1]
        self._losses: list[Callable[..., Tensor]] = [user_loss] * len(rngs)
        if isinstance(user_loss, type) and issubclass(user_loss, nn.Module):
            for m, rng in enumerate(rngs):
                torch.manual_seed(rng.initial_seed())
                self._losses[m] = user_loss(
                    **{name: sizes[name] for name in asked_for(source, user_loss, sizes)}
                )
        elif isinstance(user_loss, type | nn.Module) or not callable(user_loss):
            raise QpwmError(f"{source} must be a function, or a subclass of torch.nn.Module.")
        self.copies = nn.ModuleList(loss for loss in self._losses if isinstance(loss, nn.Module))
        for weight in self.copies.parameters():
            weight.data = weight.data.contiguous()  # fused Adam ignores strides
        self._asked = asked_for(source, getattr(self._losses[0], "forward", user_loss), _INPUTS)
        if "responses" in self._asked:
            self.keep("responses", targets.profiles.targets())
        if "beliefs" in self._asked:
            self.keep("beliefs", targets.beliefs)

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Call each seed's copy of the user's loss with the inputs that it names."""
        inputs = {"latents": latents}
        if "test_distances" in self._asked:
            inputs["test_distances"] = self.test_distances(rows)
        inputs |= {name: getattr(self, name)[rows] for name in self._asked if name not in inputs}
        losses = []
        for m, loss in enumerate(self._losses):
            torch.manual_seed(int(uniforms[m, 0] * 2**24))
            # Copies, since the loss may change them in place.
            arguments = {name: inputs[name][m].clone() for name in self._asked}
            losses.append(self._checked(loss(**arguments)))
        # So that a weight which the loss leaves unused has a gradient too.
        idle = 0 * sum(weight.sum() for weight in self.parameters())
        return {"auxiliary": torch.stack(losses) + idle}

    def weights(self, model: int) -> Mapping[str, Tensor]:
        """Return one seed's weights of the user's module. A plain function has none."""
        return self.copies[model].state_dict() if self.copies else {}

    def _checked(self, loss: Any) -> Tensor:
        """Return the user's loss as a scalar, or refuse it unless it is one with a gradient."""
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)[:80]
            raise QpwmError(f"{self._source} must return a tensor of one number, not {found}.")
        if not loss.requires_grad:
            raise QpwmError(f"{self._source} gave a loss with no gradient. Do not detach it.")
        return loss.reshape(())
