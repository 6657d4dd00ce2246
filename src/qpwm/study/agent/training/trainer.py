"""Adam updates for a stack of seeds, with the snapshots, log and state that a run keeps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from qpwm.errors import QpwmError
from qpwm.plugins import is_code
from qpwm.study.agent.models.backbone import Batch
from qpwm.study.agent.models.rssm import RSSM, RecurrentModel
from qpwm.study.agent.objectives import is_supervised
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.adam import Adam
from qpwm.study.agent.training.batches import Batches, Experience, with_bank
from qpwm.study.agent.training.learner import Learner
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.fast.cpu import has_kernels
from qpwm.study.fast.gpu_filter import gpu_filter
from qpwm.study.fast.graphs import Graphed

if TYPE_CHECKING:
    from qpwm.study.fast.update import FusedUpdate

# The host waits for the device only to log: after so many updates, or more in a long run.
LOG_EVERY, LOG_ENTRIES = 25, 200


class Diverged(QpwmError):
    """Raised when a seed's loss or weights are no longer finite."""


class Trainer:
    """Trains one condition for a stack of seeds, and keeps its log and snapshots.

    Two options serve tests and benchmarks. `static` takes the GPU's path, with batches of one
    shape, on any device. `fast=False` leaves the loss to `Learner` and its gradient to autograd.
    """

    def __init__(
        self,
        config: TrainingConfig,
        seeds: Sequence[int],
        experience: Experience,
        supervision: Supervision | None,
        device: torch.device,
        static: bool = False,
        fast: bool = True,
    ) -> None:
        self.config, self.seeds = config, list(seeds)
        if not is_supervised(config.condition.objective):
            supervision = None
        experience, supervision = with_bank(experience, supervision)
        self.learner = Learner(config, seeds, experience, supervision).to(device)
        model, objective = self.learner.model, self.learner.objective
        capturable = model.capturable and (objective is None or objective.capturable)
        self._device, self._captured = device, device.type == "cuda" and capturable
        self.batches = Batches(
            experience,
            supervision,
            config.training,
            config.model.stochastic,
            objective.n_uniforms if objective else 0,
            static or self._captured,
        )
        weights = [weight for weight in self.learner.parameters() if weight.requires_grad]
        self._adam = Adam(weights, config.training.learning_rate)
        self._graphed: Graphed | None = None
        self._fused: FusedUpdate | None = None
        if fast:
            self._choose_fast_path(as_on_gpu=static or device.type == "cuda")

        self.done = 0
        self.term_names: list[str] = []
        self.log: list[Tensor] = []  # [terms, M] each: means since the entry before
        self._total: Tensor | None = None  # of the terms since the last entry
        self.logged_at: list[int] = []
        self.snapshots: dict[str, Tensor] = {}  # "<update>/<weight>": [M, ...]

    def _choose_fast_path(self, as_on_gpu: bool) -> None:
        """Swap in the code of `qpwm.study.fast` that suits this device and model, if any does."""
        model, condition = self.learner.model, self.config.condition
        reads_replay = condition.objective is not None and not is_supervised(condition.objective)
        if as_on_gpu:
            if isinstance(model, RecurrentModel) and not is_code(condition.backbone):
                model.filter = partial(gpu_filter, model)  # type: ignore[method-assign]
        elif type(model) is RSSM and has_kernels(self.learner.bank) and not reads_replay:
            from qpwm.study.fast.update import FusedUpdate  # importing it loads the kernels

            self._fused = FusedUpdate(self.config, self.learner, self.batches)

    def run(self) -> Iterator[int]:
        """Train to the end, pausing after each update with the number done."""
        settings, snapshots = self.config.training, set(self.config.training.snapshot_updates)
        log_every = max(LOG_EVERY, settings.updates // LOG_ENTRIES)
        while self.done < settings.updates:
            terms = self.update()
            self._total = terms.clone() if self._total is None else self._total + terms
            if self.done % log_every == 0 or self.done in snapshots:
                last_logged = self.logged_at[-1] if self.logged_at else 0
                self.log.append(self._total.cpu() / (self.done - last_logged))
                self.logged_at.append(self.done)
                self._total = None
                self._check_finite([self.log[-1].T])
            if self.done in snapshots:
                self._check_finite(self.learner.model.learned())
                for name, weight in self.learner.model.weights().items():
                    self.snapshots[f"{self.done}/{name}"] = weight.to("cpu", copy=True)
            yield self.done

    def update(self) -> Tensor:
        """Update every seed once, and return the terms of its loss, [terms, M], on the device."""
        draws = [self.batches.draw(seed, self.done) for seed in self.seeds]
        self.done += 1
        if self._fused:
            terms, gradients = self._fused(draws)
            self._adam.step(gradients)
            return self._stack_terms(terms)
        widths, batch = self.batches.pack(draws)
        if not self._captured or widths is not self.batches.fixed_widths:
            return self.step(widths, *(part.to(self._device) for part in batch))
        self._graphed = self._graphed or Graphed(partial(self.step, widths), self._device, "update")
        return self._graphed(*batch)

    def step(self, widths: Sequence[int], *batch: Tensor) -> Tensor:
        """Compute the loss on a packed batch, take one Adam step, and return the loss's terms.

        This is all that the device does in an update, so it is what a CUDA graph records.
        """
        terms = self.learner(widths, Batch(*batch))
        self._adam.step(torch.autograd.grad(terms["loss"].sum(), self._adam.weights))
        return self._stack_terms(terms)

    def _stack_terms(self, terms: Mapping[str, Tensor]) -> Tensor:
        """Stack the terms of the loss as [terms, M] for the log, and note their names."""
        self.term_names = list(terms)
        with torch.no_grad():
            return torch.stack(list(terms.values()))

    def losses(self, model: int) -> list[tuple[int, str, float]]:
        """List one seed's log as (update, term, mean since the entry before)."""
        return [
            (update, term, value)
            for update, terms in zip(self.logged_at, self.log, strict=True)
            for term, value in zip(self.term_names, terms[:, model].tolist(), strict=True)
        ]

    def head(self, model: int) -> dict[str, Tensor]:
        """Return one seed's weights of the objective, which only the audit of their fit reads."""
        weights = self.learner.objective.weights(model) if self.learner.objective else {}
        return {name: weight.cpu() for name, weight in weights.items()}

    def state(self) -> dict[str, Tensor]:
        """Gather a checkpoint: all that `restore` needs to go on as if never stopped."""
        return {
            **{name: tensor.to("cpu", copy=True) for name, tensor in self._live_tensors().items()},
            **{f"snapshot/{name}": tensor for name, tensor in self.snapshots.items()},
            **({} if self._total is None else {"total": self._total.cpu()}),
            "log": torch.stack(self.log) if self.log else torch.empty(0),
            "logged_at": torch.tensor(self.logged_at, dtype=torch.long),
            "done": torch.tensor(self.done),
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Load a checkpoint made by `state`, so that training goes on from there."""
        for name, tensor in self._live_tensors().items():
            tensor.copy_(state[name])
        kept = [name for name in state if name.startswith("snapshot/")]
        self.snapshots = {name.removeprefix("snapshot/"): state[name] for name in kept}
        self.log, self.logged_at = list(state["log"]), state["logged_at"].tolist()
        self._total = state["total"].to(self._device) if "total" in state else None
        self.done = int(state["done"])

    def _live_tensors(self) -> dict[str, Tensor]:
        """Name the tensors that an update changes in place: the weights, and Adam's state."""
        tensors = dict(self.learner.state_dict())
        for kind, values in self._adam.state.items():
            tensors |= {f"adam/{kind}/{i}": tensor for i, tensor in enumerate(values)}
        return tensors

    def _check_finite(self, stacks: Sequence[Tensor]) -> None:
        """Raise `Diverged` for the first seed with a NaN or infinity in these tensors [M, ...]."""
        for m, seed in enumerate(self.seeds):
            if not all(stack[m].isfinite().all() for stack in stacks):
                raise Diverged(
                    f"Seed {seed} diverged: it was not finite by update {self.done}. "
                    "Lower training.learning_rate, or the condition's coefficient."
                )
