"""Train and deploy a user's `Backbone`. The reward, continuation and value heads are added here."""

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
    action_vectors,
)
from qpwm.study.config.settings import ModelSettings

_METHODS = "initial", "observe", "imagine", "loss"
_SIZES = "n_features", "n_actions", "latent_size", "hidden_size"  # that a backbone may ask for
_HEADS = "reward", "continuation", "value"
_OUR_TERMS = "loss", "auxiliary", *_HEADS


class _CheckedBackbone(nn.Module):
    """One seed's copy of a user's backbone, with its answers checked and our three heads added."""

    def __init__(self, name: str, backbone: type, sizes: Mapping[str, int]) -> None:
        super().__init__()
        for method in _METHODS:
            if not callable(getattr(backbone, method, None)):
                raise QpwmError(f"{name} has no {method}(). Add it, as in docs/your-study.md.")
        self._name, self._n_actions = name, sizes["n_actions"]
        self.latent_size, hidden = sizes["latent_size"], sizes["hidden_size"]
        asked = asked_for(name, backbone, sizes)
        self.backbone: Backbone = backbone(**{size: sizes[size] for size in asked})
        self.heads = nn.ModuleDict(
            {
                head: nn.Sequential(
                    nn.Linear(self.latent_size, hidden), nn.ReLU(), nn.Linear(hidden, 1)
                )
                for head in _HEADS
            }
        )

    def head(self, name: str, states: Tensor) -> Tensor:
        """Apply the reward, continuation or value head to the latent part of each state."""
        return self.heads[name](states[..., : self.latent_size]).squeeze(-1)

    def initial(self, count: int, like: Tensor) -> Tensor:
        """Get the backbone's first states, checked, with the device and precision of `like`."""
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
        """Call the backbone's `observe` or `imagine`, and check the shape of the state it gives."""
        after = getattr(self.backbone, method)(states, self.one_hot(actions, states), *seen)
        if not isinstance(after, Tensor) or after.shape != states.shape:
            found = list(after.shape) if isinstance(after, Tensor) else type(after).__name__
            raise QpwmError(
                f"{self._name}: {method}() must return a state like the one that it is given, "
                f"{list(states.shape)}, not {found}."
            )
        return after

    def one_hot(self, actions: Tensor, like: Tensor) -> Tensor:
        """Turn actions into the vectors that the backbone takes, in the precision of `like`."""
        return action_vectors(actions, self._n_actions, like.dtype)

    def backbone_terms(self, *episodes: Tensor) -> dict[str, Tensor]:
        """Call the backbone's `loss` on padded episodes, and return its terms, checked, by name."""
        found = self.backbone.loss(*episodes)
        terms = dict(found) if isinstance(found, Mapping) else {"model": found}
        if taken := set(terms) & set(_OUR_TERMS):
            raise QpwmError(
                f"{self._name}: loss() cannot name a term '{taken.pop()}', as we log one."
            )
        if not all(isinstance(term, Tensor) and term.numel() == 1 for term in terms.values()):
            raise QpwmError(
                f"{self._name}: loss() must return a tensor of one number, or a dict of them."
            )
        return {name: term.reshape(()) for name, term in terms.items()}


class CustomStack(Stack):
    """A user's backbone as it is trained: one copy for each seed, run one after another.

    Torch's generator is seeded for each update, so a run repeats.
    """

    capturable = False

    def __init__(
        self,
        name: str,
        backbone: type,
        seeds: Sequence[int],
        size: ModelSettings,
        constants: Mapping[str, Tensor],
        n_actions: int,
    ) -> None:
        super().__init__()
        sizes = len(constants["feature_gain"]), n_actions, size.latent, size.hidden
        self._shared = {**constants, "sizes": torch.tensor(sizes)}
        self._models: list[_CheckedBackbone] = []
        for seed in seeds:
            torch.manual_seed(stream(seed, "model"))
            self._models.append(
                _CheckedBackbone(name, backbone, dict(zip(_SIZES, sizes, strict=True)))
            )
        self.copies = nn.ModuleList(self._models)

    def weights(self) -> Mapping[str, Tensor]:
        """Stack the seeds' weights, with the sizes and constants needed to rebuild a copy."""
        return _stacked([model.state_dict() | self._shared for model in self._models])

    def learned(self) -> list[Tensor]:
        """Stack the seeds' trained parameters, [M, ...] each."""
        by_seed = (model.parameters() for model in self._models)
        return [torch.stack(copies) for copies in zip(*by_seed, strict=True)]

    def forward(
        self, widths: Sequence[int], batch: Batch, steps: Steps, returns: Returns, kl_weight: float
    ) -> Filtered:
        """Add the backbone's loss to our heads' errors on observed and imagined states."""
        latents, backbone_terms, outputs = zip(
            *(self._forward_seed(m, widths, batch, steps) for m in range(len(self._models))),
            strict=True,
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
        terms = _stacked(backbone_terms)
        # So that a weight which the loss leaves unused has a gradient too.
        idle = 0 * sum(weight.sum() for weight in self.parameters())
        weighted_heads = [PREDICTION_WEIGHT * error for error in heads.values()]
        loss = torch.stack([*terms.values(), *weighted_heads]).sum(0)
        return Filtered(loss + idle, heads | terms, torch.stack(latents))

    def _forward_seed(
        self, m: int, widths: Sequence[int], batch: Batch, steps: Steps
    ) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """Run seed `m`'s backbone along the batch.

        It returns the packed latents, the terms of the backbone's loss, and the three heads'
        outputs on observed and imagined states, [3, 2, R].
        """
        model, seen = self._models[m], steps.frames[m, batch.frame_of_step[m]]
        torch.manual_seed(hash(batch.noise[m, batch.packed[m, 0], 0].item()) % 2**63)
        state, states = model.initial(widths[0], seen), []
        for actions, frames in zip(batch.actions[m].split(widths), seen.split(widths), strict=True):
            state = model.step("observe", state[: len(actions)], actions, frames)
            states.append(state)
        packed = torch.cat(states)
        replay = packed[batch.packed[m]]

        # The backbone's loss takes the replay as padded episodes [B, L, ...].
        real = batch.weights[m] > 0
        last_steps = torch.nonzero(steps.has_next[m, real] == 0)[:, 0]
        lengths = torch.diff(last_steps, prepend=last_steps.new_full((1,), -1))
        mask = torch.arange(int(lengths.max()), device=real.device) < lengths[:, None]
        rows = replay, model.one_hot(steps.actions[m], seen), seen[batch.packed[m]]
        episodes = (
            part.new_zeros(*mask.shape, part.shape[1]).index_put((mask,), part[real])
            for part in rows
        )
        terms = model.backbone_terms(*episodes, mask)

        imagined = model.step("imagine", replay, steps.actions[m].roll(-1, 0))
        both = torch.stack([replay, imagined])
        outputs = torch.stack([model.head(name, both) for name in model.heads])
        return packed[:, : model.latent_size], terms, outputs


def _stacked(by_seed: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Stack the seeds' tensors of each name along a new first axis."""
    return {name: torch.stack([tensors[name] for tensors in by_seed]) for name in by_seed[0]}


class CustomInference(InferenceModel):
    """One trained seed of a user's backbone, as the planner and the audits use it."""

    def __init__(self, name: str, backbone: type, weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights)
        sizes = dict(zip(_SIZES, weights["sizes"].tolist(), strict=True))
        self.n_actions, self.latent_size = sizes["n_actions"], sizes["latent_size"]
        self._model = (
            _CheckedBackbone(name, backbone, sizes).to(self.device).eval().requires_grad_(False)
        )
        not_layers = {"sizes", *self._constants}
        try:
            self._model.load_state_dict({key: weights[key] for key in weights.keys() - not_layers})
        except RuntimeError:
            raise QpwmError(
                f"{name} has other layers now than when this model was trained. Undo the edit, or "
                "run the workflow again."
            ) from None

    def start(self, rows: int) -> Tensor:
        """Return the backbone's states before the first observation."""
        return self._model.initial(rows, self._constants["feature_gain"]).clone()

    def observe(self, states: Tensor, actions: Tensor, evidence: Tensor) -> Tensor:
        """Update the states with an action and an observation, by the backbone's `observe`."""
        return self._model.step("observe", states, actions, evidence)

    def imagine(self, states: Tensor, actions: Tensor) -> Tensor:
        """Predict the states after an action, by the backbone's `imagine`."""
        return self._model.step("imagine", states, actions)

    def outcome(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the reward for arriving in each state, and the chance of going on from it."""
        reward, logit = self._model.head("reward", states), self._model.head("continuation", states)
        return reward, logit.sigmoid()

    def value(self, states: Tensor) -> Tensor:
        """Predict the discounted return that follows each state."""
        return self._model.head("value", states)

    def predicted_features(self, states: Tensor) -> Tensor | None:
        """Decode each state's observation, or return None if the backbone has no `decode`."""
        decode = getattr(self._model.backbone, "decode", None)
        return decode(states) / self._constants["feature_unit"] if decode else None
