"""Train and deploy any `Backbone`. The reward, continuation and value heads are added here."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from qpwm.errors import QpwmError
from qpwm.plugins import asked_for
from qpwm.streams import stream
from qpwm.study.agent.models.backbone import (
    PREDICTION_WEIGHT,
    Backbone,
    Batch,
    Filtered,
    InferenceModel,
    Returns,
    Stack,
    Steps,
    encoded,
)
from qpwm.study.config.settings import ModelSettings

_METHODS = "initial", "observe", "imagine", "loss"
_SIZES = "n_features", "n_actions", "latent_size", "hidden_size"  # that a backbone may ask for
_OUR_TERMS = "loss", "auxiliary", "reward", "continuation", "value"


class _Model(nn.Module):
    """One seed's backbone, with its answers checked, and heads that read its latent alone."""

    def __init__(self, name: str, cls: type, sizes: Mapping[str, int]) -> None:
        super().__init__()
        if missing := [one for one in _METHODS if not callable(getattr(cls, one, None))]:
            raise QpwmError(f"{name} has no {missing[0]}(). Add it, as in docs/your-backbone.md.")
        self._name, self._n_actions = name, sizes["n_actions"]
        self.latent_size, hidden = sizes["latent_size"], sizes["hidden_size"]
        self.backbone: Backbone = cls(**{one: sizes[one] for one in asked_for(name, cls, sizes)})
        self.heads = nn.ModuleDict(
            {
                head: nn.Sequential(
                    nn.Linear(self.latent_size, hidden), nn.ReLU(), nn.Linear(hidden, 1)
                )
                for head in _OUR_TERMS[2:]
            }
        )

    def head(self, name: str, states: Tensor) -> Tensor:
        return self.heads[name](states[..., : self.latent_size]).squeeze(-1)

    def initial(self, count: int, like: Tensor) -> Tensor:
        state = self.backbone.initial(count)
        shape = list(state.shape) if isinstance(state, Tensor) else []
        if len(shape) != 2 or shape[0] != count or shape[1] < self.latent_size:
            raise QpwmError(
                f"{self._name}: initial({count}) must return one tensor [{count}, at least "
                f"{self.latent_size}], not {shape or type(state).__name__}. "
                "Join its parts with torch.cat."
            )
        return state.to(like)

    def step(self, method: str, states: Tensor, actions: Tensor, *seen: Tensor) -> Tensor:
        after = getattr(self.backbone, method)(states, self.one_hot(actions, states), *seen)
        if not isinstance(after, Tensor) or after.shape != states.shape:
            found = list(after.shape) if isinstance(after, Tensor) else type(after).__name__
            raise QpwmError(
                f"{self._name}: {method}() must return a state like the one that it is given, "
                f"{list(states.shape)}, not {found}."
            )
        return after

    def one_hot(self, actions: Tensor, like: Tensor) -> Tensor:
        return encoded(actions, self._n_actions, like.dtype)

    def own_terms(self, *episodes: Tensor) -> dict[str, Tensor]:
        found = self.backbone.loss(*episodes)
        terms = dict(found) if isinstance(found, Mapping) else {"model": found}
        if taken := set(terms) & set(_OUR_TERMS):
            raise QpwmError(
                f"{self._name}: loss() cannot name a term '{taken.pop()}', as we log one."
            )
        if not all(isinstance(one, Tensor) and one.numel() == 1 for one in terms.values()):
            raise QpwmError(
                f"{self._name}: loss() must return a tensor of one number, or a dict of them."
            )
        return {name: one.reshape(()) for name, one in terms.items()}


class PlainStack(Stack):
    """Each seed has its own copy. Torch's generator is seeded for each update, so a run repeats."""

    capturable = False

    def __init__(
        self,
        name: str,
        cls: type,
        seeds: Sequence[int],
        size: ModelSettings,
        constants: Mapping[str, Tensor],
        n_actions: int,
    ) -> None:
        super().__init__()
        sizes = len(constants["feature_gain"]), n_actions, size.latent, size.hidden
        self._shared = {**constants, "sizes": torch.tensor(sizes)}
        self._models: list[_Model] = []
        for seed in seeds:
            torch.manual_seed(stream(seed, "model"))
            self._models.append(_Model(name, cls, dict(zip(_SIZES, sizes, strict=True))))
        self.copies = nn.ModuleList(self._models)

    def weights(self) -> Mapping[str, Tensor]:
        each = [model.state_dict() | self._shared for model in self._models]
        return {name: torch.stack([one[name] for one in each]) for name in each[0]}

    def learned(self) -> list[Tensor]:
        each = (model.parameters() for model in self._models)
        return [torch.stack(same) for same in zip(*each, strict=True)]

    def forward(
        self, widths: Sequence[int], batch: Batch, steps: Steps, returns: Returns, kl_weight: float
    ) -> Filtered:
        latents, own_terms, outputs = zip(
            *(self._one(m, widths, batch, steps) for m in range(len(self._models))), strict=True
        )
        # [M, 2, R] each: of the observed states, and of the next ones as imagined from them.
        reward, logit, value = torch.stack(outputs).unbind(1)
        rewards, continues, targets = (
            torch.stack([part, part.roll(-1, 1)], dim=1)
            for part in (steps.rewards, steps.continues, returns(value[:, 0].detach()))
        )
        errors = {
            "reward": (reward - rewards).square(),
            "continuation": binary_cross_entropy_with_logits(logit, continues, reduction="none"),
            "value": (value - targets).square(),
        }
        weights = torch.stack([batch.weights, batch.weights * steps.has_next], dim=1).to(value) / 2
        heads = {name: (error * weights).sum((1, 2)) for name, error in errors.items()}
        terms = {name: torch.stack([one[name] for one in own_terms]) for name in own_terms[0]}
        # So that a weight which the loss leaves unused has a gradient too.
        idle = 0 * sum(weight.sum() for weight in self.parameters())
        loss = torch.stack([*terms.values(), *(PREDICTION_WEIGHT * h for h in heads.values())]).sum(
            0
        )
        return Filtered(loss + idle, heads | terms, torch.stack(latents))

    def _one(
        self, m: int, widths: Sequence[int], batch: Batch, steps: Steps
    ) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """One seed's packed latents, its backbone's terms, and its heads' outputs [3, 2, R]."""
        model, seen = self._models[m], steps.frames[m, batch.frame_of_step[m]]
        torch.manual_seed(hash(batch.noise[m, 0, 0].item()) % 2**63)
        state, states = model.initial(widths[0], seen), []
        for actions, frames in zip(batch.actions[m].split(widths), seen.split(widths), strict=True):
            states.append(state := model.step("observe", state[: len(actions)], actions, frames))
        packed = torch.cat(states)
        replay = packed[batch.packed[m]]

        real = batch.weights[m] > 0
        lengths = torch.diff(
            torch.nonzero(steps.has_next[m, real] == 0)[:, 0],
            prepend=real.new_full((1,), -1, dtype=torch.long),
        )
        mask = torch.arange(int(lengths.max()), device=real.device) < lengths[:, None]
        rows = replay, model.one_hot(steps.actions[m], seen), seen[batch.packed[m]]
        episodes = (
            part.new_zeros(*mask.shape, part.shape[1]).index_put((mask,), part[real])
            for part in rows
        )
        terms = model.own_terms(*episodes, mask)

        both = torch.stack([replay, model.step("imagine", replay, steps.actions[m].roll(-1, 0))])
        outputs = torch.stack([model.head(name, both) for name in model.heads])
        return packed[:, : model.latent_size], terms, outputs


class PlainInference(InferenceModel):
    def __init__(self, name: str, cls: type, weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights)
        sizes = dict(zip(_SIZES, weights["sizes"].tolist(), strict=True))
        self.n_actions, self.latent_size = sizes["n_actions"], sizes["latent_size"]
        self._model = _Model(name, cls, sizes).to(self.device).eval().requires_grad_(False)
        try:
            self._model.load_state_dict(
                {k: w for k, w in weights.items() if k not in ("sizes", *self._constants)}
            )
        except RuntimeError:
            raise QpwmError(
                f"{name} has other layers now than when this model was trained. Undo the edit, or "
                "run the workflow again."
            ) from None

    def start(self, rows: int) -> Tensor:
        return self._model.initial(rows, self._constants["feature_gain"]).clone()

    def observe(self, states: Tensor, actions: Tensor, evidence: Tensor) -> Tensor:
        return self._model.step("observe", states, actions, evidence)

    def imagine(self, states: Tensor, actions: Tensor) -> Tensor:
        return self._model.step("imagine", states, actions)

    def outcome(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return self._model.head("reward", states), self._model.head(
            "continuation", states
        ).sigmoid()

    def value(self, states: Tensor) -> Tensor:
        return self._model.head("value", states)

    def predicted(self, states: Tensor) -> Tensor | None:
        decode = getattr(self._model.backbone, "decode", None)
        return decode(states) / self._constants["feature_unit"] if decode else None
