"""The exact filter of a `Continuous`: a posterior over its finitely many parameters."""

from dataclasses import dataclass

import numpy as np

from qpwm.tasks.continuous.simulator import Continuous
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import NO_ACTION, PackedHistories


@dataclass(frozen=True)
class ParameterPosteriors(Categoricals):
    """Each history's belief in a continuous task: a distribution over the hidden parameter."""

    visible: np.ndarray  # [H, X] the rest of the state, which the history gives exactly


def step_log_likelihoods(
    system: Continuous, before: np.ndarray, actions: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """Give log p(after | before, action, parameter) as [n, V], up to a constant."""
    dynamics = system.dynamics
    noisy = dynamics.noise > 0  # the other entries follow from `before` under every parameter
    means = dynamics.mean_step(before[:, None].astype(float), system.parameters, actions[:, None])
    return -np.square((after[:, None] - means)[..., noisy] / dynamics.noise[noisy]).sum(-1) / 2


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Turn each row of log weights into probabilities: a softmax."""
    weights = np.exp(log_weights - log_weights.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def parameter_posteriors(system: Continuous, histories: PackedHistories) -> ParameterPosteriors:
    """Give each history's exact posterior over the hidden parameter, from a uniform prior."""
    visible, actions = system.visible(histories), histories.actions
    evidence = step_log_likelihoods(system, np.roll(visible, 1, axis=0), actions, visible)
    evidence[actions == NO_ACTION] = 0
    probabilities = normalised(np.add.reduceat(evidence, histories.offsets[:-1]))
    values = np.tile(np.arange(len(system.parameters), dtype=np.int32), (len(histories), 1))
    return ParameterPosteriors(values, probabilities, visible[histories.offsets[1:] - 1])
