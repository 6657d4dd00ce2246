"""Adam updates for a stack of seeds, with the snapshots, log and state that a run keeps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from qpwm.errors import QpwmError
from qpwm.plugins import is_code
from qpwm.study.agent.models.backbone import Batch
from qpwm.study.agent.models.devices import Graphed, has_kernels
from qpwm.study.agent.models.rssm import RSSM
from qpwm.study.agent.objectives import is_supervised
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.adam import Adam
from qpwm.study.agent.training.batches import Batches, Experience, banked
from qpwm.study.agent.training.learner import Learner
from qpwm.study.config.settings import TrainingConfig

LOG_EVERY = 25  # updates; only then does the host wait for the device


class Diverged(QpwmError):
    pass


class Trainer:
    def __init__(
        self,
        config: TrainingConfig,
        seeds: Sequence[int],
        experience: Experience,
        supervision: Supervision | None,
        device: torch.device,
        static: bool = False,
    ) -> None:
        self.config, self.seeds = config, list(seeds)
        data = banked(
            experience, supervision if is_supervised(config.condition.objective) else None
        )
        self.learner = Learner(config, seeds, *data)
        objective = self.learner.objective
        parts = filter(None, [self.learner.model, objective])
        self._captured = device.type == "cuda" and all(part.capturable for part in parts)
        sizes = config.model.stochastic, objective.n_uniforms if objective else 0
        self.batches = Batches(*data, config.training, *sizes, static or self._captured)
        weights = self.learner.to(device).parameters()
        self._adam = Adam([w for w in weights if w.requires_grad], config.training.learning_rate)
        self._device = device
        self._graphed: Graphed | None = None
        self._fused = None
        on_finals = objective is None or is_supervised(config.condition.objective)
        if (
            type(self.learner.model) is RSSM
            and has_kernels(self.learner.bank)
            and on_finals
            and not static
        ):
            from qpwm.study.fast.update import Fused

            self._fused = Fused(config, self.learner, self.batches)

        self.done = 0
        self.term_names: list[str] = []
        self.log: list[Tensor] = []  # [terms, M] each: means since the entry before
        self._total: Tensor | None = None  # of the terms since the last entry
        self.logged_at: list[int] = []
        self.snapshots: dict[str, Tensor] = {}  # "<update>/<weight>": [M, ...]

    def run(self) -> Iterator[int]:
        """Train to the end, pausing after each update with the number done."""
        settings, snapshots = self.config.training, set(self.config.training.snapshot_updates)
        while self.done < settings.updates:
            terms = self.update()
            self._total = terms.clone() if self._total is None else self._total + terms
            if self.done % LOG_EVERY == 0 or self.done in snapshots:
                self.log.append(self._total.cpu() / (self.done - sum(self.logged_at[-1:])))
                self.logged_at.append(self.done)
                self._total = None
                self._check_finite([self.log[-1].T])
            if self.done in snapshots:
                self._check_finite(self.learner.model.learned())
                for name, weight in self.learner.model.weights().items():
                    self.snapshots[f"{self.done}/{name}"] = weight.to("cpu", copy=True)
            yield self.done

    def update(self) -> Tensor:
        """One update of every seed. Returns the terms of its loss, [terms, M], on the device."""
        draws = [self.batches.draw(seed, self.done) for seed in self.seeds]
        self.done += 1
        if self._fused:
            terms, gradients = self._fused(draws)
            # A user's weights may have any layout or precision, and be given new storage.
            custom = is_code(self.config.condition.objective or "")
            (self._adam.step if custom else self._adam.step_by_kernel)(gradients)
            return self._logged(terms)
        widths, batch = self.batches.pack(draws)
        if not self._captured or widths is not self.batches.fixed_widths:
            return self.step(widths, *(part.to(self._device) for part in batch))
        self._graphed = self._graphed or Graphed(partial(self.step, widths), self._device, "update")
        return self._graphed(*batch)

    def step(self, widths: Sequence[int], *batch: Tensor) -> Tensor:
        """All that the device does in an update."""
        terms = self.learner(widths, Batch(*batch))
        self._adam.step(torch.autograd.grad(terms["loss"].sum(), self._adam.weights))
        return self._logged(terms)

    def _logged(self, terms: Mapping[str, Tensor]) -> Tensor:
        self.term_names = list(terms)
        with torch.no_grad():
            return torch.stack(list(terms.values()))

    def losses(self, model: int) -> list[tuple[int, str, float]]:
        """One seed's log as (update, term, mean since the entry before)."""
        return [
            (update, term, value)
            for update, terms in zip(self.logged_at, self.log, strict=True)
            for term, value in zip(self.term_names, terms[:, model].tolist(), strict=True)
        ]

    def head(self, model: int) -> dict[str, Tensor]:
        """One seed's auxiliary weights, which only the audit of their fit reads."""
        weights = self.learner.objective.weights(model) if self.learner.objective else {}
        return {name: weight.cpu() for name, weight in weights.items()}

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs to go on as if never stopped."""
        return {
            **{name: tensor.to("cpu", copy=True) for name, tensor in self._live().items()},
            **{f"snapshot/{name}": tensor for name, tensor in self.snapshots.items()},
            **({} if self._total is None else {"total": self._total.cpu()}),
            "log": torch.stack(self.log) if self.log else torch.empty(0),
            "logged_at": torch.tensor(self.logged_at, dtype=torch.long),
            "done": torch.tensor(self.done),
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self._live().items():
            tensor.copy_(state[name])
        kept = [name for name in state if name.startswith("snapshot/")]
        self.snapshots = {name.removeprefix("snapshot/"): state[name] for name in kept}
        self.log, self.logged_at = list(state["log"]), state["logged_at"].tolist()
        self._total = state["total"].to(self._device) if "total" in state else None
        self.done = int(state["done"])

    def _live(self) -> dict[str, Tensor]:
        tensors = dict(self.learner.state_dict())
        for kind, values in self._adam.state.items():
            tensors |= {f"adam/{kind}/{i}": tensor for i, tensor in enumerate(values)}
        return tensors

    def _check_finite(self, stacks: Sequence[Tensor]) -> None:
        for m, seed in enumerate(self.seeds):
            if not all(stack[m].isfinite().all() for stack in stacks):
                raise Diverged(
                    f"Seed {seed} diverged: it was not finite by update {self.done}. "
                    "Lower training.learning_rate, or the condition's coefficient."
                )
