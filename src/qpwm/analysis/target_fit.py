"""How well each auxiliary head fits its own target on held-out histories, and the references."""

from dataclasses import replace

import numpy as np
import torch
from scipy.stats import multivariate_normal
from torch import Tensor

from qpwm.analysis.association import spearman
from qpwm.objectives.bds import MIN_SCALE, BeliefDistillation
from qpwm.objectives.md import MetricDecoding
from qpwm.objectives.objective import Objective
from qpwm.objectives.tr import OutcomeRegression
from qpwm.responses.building import profiles_of
from qpwm.responses.pairs import HeldoutPairs
from qpwm.settings import ResponseSettings
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task


@torch.no_grad()
def head_fit(objective: Objective, latents: Tensor, pairs: HeldoutPairs) -> dict[str, float]:
    """`objective` has one seed's weights, and the targets that go with latents [H, Z]."""
    if isinstance(objective, OutcomeRegression):
        predicted = objective.log_probabilities(latents[None])[0].exp()
        return {
            "response_tv": total_variation(predicted.mT.numpy(), objective.responses.mT.numpy())
        }
    if isinstance(objective, MetricDecoding):
        decoded = torch.cat(list(objective.decoded(latents[None], torch.tensor(pairs.rows.T))), 1)
        return {
            "decode_rmse": float(np.sqrt(np.mean((decoded[0].numpy() - pairs.distances) ** 2))),
            "decode_rho": float(spearman(decoded[0].numpy(), pairs.distances)),
        }
    if isinstance(objective, BeliefDistillation):
        terms = objective(latents[None], torch.arange(len(latents))[None], torch.empty(0))
        return {"posterior_nll": terms["auxiliary"].item()}
    return {}


def total_variation(first: np.ndarray, second: np.ndarray) -> float:
    """The mean over histories and tests, of [H, T, K] each."""
    return float(np.abs(first - second).sum(2).mean() / 2)


def split_half_tv(task: Task, posteriors: Categoricals, build: ResponseSettings, key: int) -> float:
    """Between two independent builds, each with half of the rollouts."""
    half = replace(build, rollouts=max(1, build.rollouts // 2))
    first, second = (profiles_of(task, posteriors, half, stream(key, i)) for i in range(2))
    return total_variation(first.targets(), second.targets())


def prior_nll(values: np.ndarray, beliefs: np.ndarray) -> float:
    """Of the one Gaussian that best fits all these beliefs [H, V] over points [V, 2] together."""
    prior = beliefs.mean(0)
    covariance = np.cov(values.T, aweights=prior, ddof=0)
    np.fill_diagonal(covariance, covariance.diagonal().clip(MIN_SCALE**2))
    return float(-prior @ multivariate_normal(prior @ values, covariance).logpdf(values))
