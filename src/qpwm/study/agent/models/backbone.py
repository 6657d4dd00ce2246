"""The interfaces of a world model: as a user writes it, as it is trained, and as it is deployed.

A `Stack` is trained, and an `InferenceModel` is deployed. `custom.py` makes both from a user's
`Backbone`. Our backbones are each a `Stack` already: see `rssm.py`.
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
    """A user's world model for one seed, as a `torch.nn.Module`: see docs/your-study.md.

    A state is [B, S]. Its first `latent_size` columns are the latent; any others are carried along.
    An action [B, A] is one-hot or in [-1, 1], and 0 before the first observation [B, F].
    """

    def initial(self, count: int) -> Tensor:
        """Return the state before the first observation."""

    def observe(self, state: Tensor, action: Tensor, observation: Tensor) -> Tensor:
        """Return the state after an action and the observation that follows it."""

    def imagine(self, state: Tensor, action: Tensor) -> Tensor:
        """Predict the state after an action."""

    def loss(
        self, states: Tensor, actions: Tensor, observations: Tensor, mask: Tensor
    ) -> Tensor | Mapping[str, Tensor]:
        """Compute the model's loss on whole episodes [B, L, ...], as one number or named terms.

        `mask` [B, L] is false in the padding. Terms are summed.
        """


class Batch(NamedTuple):
    """One update's replay episodes and supervised histories, packed, for each of M seeds.

    A packed batch lists time step 0 of every sequence, then step 1 of those that have one, and so
    on, with the longest sequence first. N counts those steps, and R the replay's among them,
    episode by episode. `-> X` marks indices into X. Padding is 0.
    """

    frames: Tensor  # [M, F] the distinct observations, as indices into the bank
    frame_of_step: Tensor  # [M, N] -> F
    actions: Tensor  # [M, N]
    packed: Tensor  # [M, R] -> N
    source: Tensor  # [M, R] -> steps of the whole replay
    cell: Tensor  # [M, R] -> episode * L + time
    weights: Tensor  # [M, R] one over the number of replay steps
    noise: Tensor  # [M, N, stochastic size]
    rows: Tensor  # [M, auxiliary B] -> the supervised histories
    uniforms: Tensor  # [M, n] random numbers, for an objective that samples
    finals: Tensor  # [M, auxiliary B] -> N, the last step of each supervised history


class Steps(NamedTuple):
    """A batch's replay steps, episode after episode: [M, R] each, but for `frames`."""

    frames: Tensor  # [M, F, features]
    frame_of_row: Tensor  # -> F
    actions: Tensor  # that led to each step
    rewards: Tensor
    continues: Tensor
    has_next: Tensor  # 0 at an episode's last step, and in padding


class Filtered(NamedTuple):
    """What a model gives for a batch: its loss L_WM, and the latents that objectives read."""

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
        """Filter a batch, and compute the world model's loss on its replay steps.

        `widths` has the number of packed rows at each time, and `returns` turns the steps' values
        into their lambda-returns.
        """

    def weights(self) -> Mapping[str, Tensor]:
        """Return all that is stored of the model, [M, ...] each, buffers included.

        One seed's are all that its `InferenceModel` is made from.
        """
        return self.state_dict()

    def learned(self) -> list[Tensor]:
        """Return the trained parameters, [M, ...] each, to check that they are finite.

        Buffers are left out, since a mask may rightly hold infinities.
        """
        return list(self.parameters())


class InferenceModel(ABC):
    """One trained model as it is deployed: no gradients, no sampling and no auxiliary head."""

    compiled = False  # whether `branch` is one kernel, which has no use for torch's threads
    n_actions: int
    latent_size: int  # how many of the first columns of a state [rows, S] are the latent

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._constants = feature_constants(weights)
        self.action_bounds = weights[BOUNDS].cpu().numpy() if BOUNDS in weights else NO_BOUNDS
        gain = weights["feature_gain"]
        self.device, self.dtype = gain.device, gain.dtype
        self.observation_size = len(gain) // max(1, len(weights["feature_levels"]))

    @abstractmethod
    def start(self, rows: int) -> Tensor:
        """Return the states before the first observation, [rows, S]."""

    def embed(self, observations: np.ndarray) -> Tensor:
        """Turn raw observations [rows, ...] into the evidence that `observe` takes."""
        return self._features(observations)

    @abstractmethod
    def observe(self, states: Tensor, actions: Tensor, evidence: Tensor) -> Tensor:
        """Return the state after an action, or NO_ACTION, and the observation that follows it."""

    @abstractmethod
    def imagine(self, states: Tensor, actions: Tensor) -> Tensor:
        """Predict the state after an action."""

    @abstractmethod
    def outcome(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the reward for arriving in each state, and the chance of going on from it."""

    @abstractmethod
    def value(self, states: Tensor) -> Tensor:
        """Predict the discounted return that follows each state."""

    def branch(
        self,
        states: np.ndarray,
        parents: np.ndarray,
        actions: np.ndarray,
        out: np.ndarray,
        outcomes: np.ndarray,
    ) -> None:
        """Imagine one step from the rows `parents` of `states`, for the CPU's planner.

        It writes the next states to `out`, and their `outcome` to `outcomes` [2, rows].
        """
        after = self.imagine(torch.from_numpy(states[parents]), torch.from_numpy(actions))
        out[:] = after.numpy()
        outcomes[:] = [part.numpy() for part in self.outcome(after)]

    def predicted_features(self, states: Tensor) -> Tensor | None:
        """Decode each state's features, in units of their typical size, or None with no decoder."""
        return None

    def observation_errors(self, states: Tensor, observations: np.ndarray) -> Tensor:
        """Compute each state's mean squared error in predicting its observation's features.

        It is in units of their typical size, and NaN if the model has no decoder.
        """
        predicted = self.predicted_features(states)
        if predicted is None:
            return states.new_full((len(states),), torch.nan)
        targets = self._features(observations).div_(self._constants["feature_unit"])
        return (predicted - targets).square_().mean(1)

    def decoded(self, states: Tensor) -> Tensor:
        """Predict each state's observation, flat and in the environment's units."""
        predicted = self.predicted_features(states)
        if predicted is None:
            raise Inapplicable("This backbone predicts no observations.")
        unit, gain = self._constants["feature_unit"], self._constants["feature_gain"]
        return predicted * unit / gain + self._constants["feature_offset"]

    def _features(self, observations: np.ndarray) -> Tensor:
        """Centre and scale raw observations as they were in training."""
        return features(torch.tensor(observations, device=self.device), self._constants)


def feature_constants(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Pick out of a model's stored weights the constants that describe its inputs."""
    return {name: weight for name, weight in weights.items() if name.startswith("feature_")}


def action_vectors(actions: Tensor, n_actions: int, dtype: torch.dtype) -> Tensor:
    """Turn discrete actions into one-hot rows, with zeros for NO_ACTION. Vectors pass through."""
    if not actions.is_floating_point():
        actions = actions[..., None] == torch.arange(n_actions, device=actions.device)
    return actions.to(dtype)


def actions_at(actions: Tensor, rows: Tensor) -> Tensor:
    """Select each seed's `rows` [M, R] from its actions, which are [M, N] or vectors [M, N, D]."""
    return take(actions, rows) if actions.is_floating_point() else actions.gather(1, rows)
