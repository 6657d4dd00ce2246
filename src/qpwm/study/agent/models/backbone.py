"""What a backbone provides, and the two forms in which the rest of qpwm meets one.

A `Backbone` is ordinary PyTorch, and `plain.py` makes both forms from it. A backbone that wants a
fused path is instead a `Stack` with its own `InferenceModel`, as the RSSM is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from qpwm.errors import Inapplicable
from qpwm.study.agent.models.features import features
from qpwm.study.agent.models.layers import take
from qpwm.tasks.simulator import NO_BOUNDS

PREDICTION_WEIGHT = 5.0  # on the error of each head
RETURN_LAMBDA = 0.95
BOUNDS = "feature_action_bounds"  # stored with the weights, if actions are vectors
SHAPE = "feature_shape"  # likewise, of an image, if the encoder is convolutional

Returns = Callable[[Tensor], Tensor]  # each step's value -> its lambda-return


class Backbone(Protocol):
    """A `torch.nn.Module` for one seed. docs/your-backbone.md has an example.

    A state is [B, S]. Its first `latent_size` columns are the latent; any others are carried along.
    An action [B, A] is one-hot or in [-1, 1], and 0 before the first observation [B, F].
    """

    def initial(self, count: int) -> Tensor:
        """The state before the first observation."""

    def observe(self, state: Tensor, action: Tensor, observation: Tensor) -> Tensor:
        """The state after an action and the observation that follows it."""

    def imagine(self, state: Tensor, action: Tensor) -> Tensor:
        """The predicted state after an action."""

    def loss(
        self, states: Tensor, actions: Tensor, observations: Tensor, mask: Tensor
    ) -> Tensor | Mapping[str, Tensor]:
        """Of whole episodes [B, L, ...]; `mask` [B, L] is false in padding. Terms are summed."""


class Batch(NamedTuple):
    """N counts packed steps, and R the replay's among them, episode by episode. Padding is 0."""

    frames: Tensor  # [M, F] the distinct observations, as indices into the bank
    frame_of_step: Tensor  # [M, N] -> F
    actions: Tensor  # [M, N]
    packed: Tensor  # [M, R] -> N
    source: Tensor  # [M, R] -> steps of the whole replay
    cell: Tensor  # [M, R] -> episode * L + time
    weights: Tensor  # [M, R] one over the number of replay steps
    noise: Tensor  # [M, R, stochastic size]
    rows: Tensor  # [M, auxiliary B]
    uniforms: Tensor
    finals: Tensor  # [M, auxiliary B] -> N, the last step of each supervised history


class Steps(NamedTuple):
    """A batch's replay steps, episode after episode: [M, R] each, but for `frames`."""

    frames: Tensor  # [M, F, features]
    frame_of_row: Tensor
    actions: Tensor  # that led to each step
    rewards: Tensor
    continues: Tensor
    has_next: Tensor  # 0 at an episode's last step, and in padding


class Filtered(NamedTuple):
    loss: Tensor  # [M]
    terms: dict[str, Tensor]  # [M] each, for the log
    latents: Tensor  # [M, N, Z] of every packed step
    replay_means: Callable[[], Tensor] | None = None  # [M, R, Z] with no sampling, for bisimulation


class Stack(nn.Module, ABC):
    """A backbone as it is trained: one set of weights for each of M seeds."""

    capturable = True  # in a CUDA graph

    @abstractmethod
    def forward(
        self, widths: Sequence[int], batch: Batch, steps: Steps, returns: Returns, kl_weight: float
    ) -> Filtered:
        """`widths` are the batch's rows at each time."""

    def weights(self) -> Mapping[str, Tensor]:
        """[M, ...] each. One seed's are all that its `InferenceModel` is made from."""
        return self.state_dict()

    def learned(self) -> list[Tensor]:
        """[M, ...] each, without the buffers, in which a mask may hold infinities."""
        return list(self.parameters())


class InferenceModel(ABC):
    """One trained model as it is deployed: no gradients, no sampling and no auxiliary head."""

    compiled = False  # whether `branch` is one kernel, which has no use for torch's threads
    n_actions: int
    latent_size: int  # the first so many columns of a state [rows, S]

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._constants = {name: w for name, w in weights.items() if name.startswith("feature_")}
        self.action_bounds = weights[BOUNDS].cpu().numpy() if BOUNDS in weights else NO_BOUNDS
        gain = weights["feature_gain"]
        self.device, self.dtype = gain.device, gain.dtype
        self.observation_size = len(gain) // max(1, len(weights["feature_levels"]))

    @abstractmethod
    def start(self, rows: int) -> Tensor: ...

    def embed(self, observations: np.ndarray) -> Tensor:
        """The evidence of raw observations [rows, ...]."""
        return self._features(observations)

    @abstractmethod
    def observe(self, states: Tensor, actions: Tensor, evidence: Tensor) -> Tensor:
        """The state after an action, or NO_ACTION, and the observation that follows it."""

    @abstractmethod
    def imagine(self, states: Tensor, actions: Tensor) -> Tensor:
        """The predicted state after an action."""

    @abstractmethod
    def outcome(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The reward for arriving in each state, and the chance that the episode goes on."""

    @abstractmethod
    def value(self, states: Tensor) -> Tensor: ...

    def branch(
        self,
        states: np.ndarray,
        parents: np.ndarray,
        actions: np.ndarray,
        out: np.ndarray,
        outcomes: np.ndarray,
    ) -> None:
        """For the planner on a CPU: `imagine` from these rows, and the `outcome` as [2, rows]."""
        after = self.imagine(torch.from_numpy(states[parents]), torch.from_numpy(actions))
        out[:], outcomes[:] = after.numpy(), [part.numpy() for part in self.outcome(after)]

    def predicted(self, states: Tensor) -> Tensor | None:
        """The features, in units of their typical size; None if it has no decoder."""
        return None

    def observation_errors(self, states: Tensor, observations: np.ndarray) -> Tensor:
        """Each row's mean squared error, in the same units; NaN if it has no decoder."""
        if (predicted := self.predicted(states)) is None:
            return states.new_full((len(states),), torch.nan)
        targets = self._features(observations).div_(self._constants["feature_unit"])
        return (predicted - targets).square_().mean(1)

    def decoded(self, states: Tensor) -> Tensor:
        """The predicted observations, flat and in their own units."""
        if (predicted := self.predicted(states)) is None:
            raise Inapplicable("This backbone predicts no observations.")
        unit, gain, offset = (self._constants[f"feature_{k}"] for k in ("unit", "gain", "offset"))
        return predicted * unit / gain + offset

    def _features(self, observations: np.ndarray) -> Tensor:
        return features(torch.tensor(observations, device=self.device), self._constants)


def encoded(actions: Tensor, n_actions: int, dtype: torch.dtype) -> Tensor:
    """Choices as one-hot rows, with zeros for NO_ACTION; vectors as they are."""
    if not actions.is_floating_point():
        actions = actions[..., None] == torch.arange(n_actions, device=actions.device)
    return actions.to(dtype)


def actions_at(actions: Tensor, rows: Tensor) -> Tensor:
    """[M, N] choices or [M, N, D] vectors, at each model's own rows."""
    return take(actions, rows) if actions.is_floating_point() else actions.gather(1, rows)
