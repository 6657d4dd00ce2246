"""What a trained model's latents look like, and how well it predicts without observations."""

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.tasks.episodes import Episodes, PackedHistories
from qpwm.tasks.responses.pairs import HeldoutPairs
from qpwm.tasks.simulator import look


def encode(model: InferenceModel, bank: np.ndarray, histories: PackedHistories) -> Tensor:
    """Compute f(h), the model's latent at the end of each history: [H, Z]."""
    return filtered_states(model, bank, histories)[:, : model.latent_size]


def filtered_states(model: InferenceModel, bank: np.ndarray, histories: PackedHistories) -> Tensor:
    """Run the model along each history, and return its whole state at the end: [H, S]."""
    latents = model.start(len(histories))
    # Each distinct observation is embedded once.
    evidence = model.embed(bank if len(bank) else histories.observations)
    source = histories.observations if len(bank) else np.arange(len(evidence))
    for time in range(histories.lengths.max()):
        rows = np.flatnonzero(histories.lengths > time)
        steps = histories.offsets[rows] + time
        latents[rows] = model.observe(
            latents[rows],
            torch.tensor(histories.actions[steps], device=model.device),
            evidence[source[steps]],
        )
    return latents


def latent_distances(latents: Tensor, pairs: HeldoutPairs) -> np.ndarray:
    """Compute the Euclidean distance between the two latents of each held-out pair."""
    first, second = latents.cpu().double().numpy()[pairs.rows.T]
    return np.linalg.norm(first - second, axis=1)


def open_loop_errors(
    model: InferenceModel, bank: np.ndarray, episodes: Episodes, depth: int, reward_unit: float = 1
) -> dict[str, float]:
    """Measure how well the model predicts each episode's last `depth` steps from actions alone.

    It returns the mean squared errors of the observations and of the rewards.
    """
    histories = episodes.histories
    seen = np.maximum(1, histories.lengths - depth)
    latents = filtered_states(model, bank, histories.prefixes(np.arange(len(histories)), seen))
    observation_errors, reward_errors = [], []
    for ahead in range((histories.lengths - seen).max()):
        rows = np.flatnonzero(seen + ahead < histories.lengths)
        steps = histories.offsets[rows] + seen[rows] + ahead
        actions = torch.tensor(histories.actions[steps], device=model.device)
        latents[rows] = imagined = model.imagine(latents[rows], actions)
        observations = look(bank, histories.observations[steps])
        observation_errors.append(model.observation_errors(imagined, observations).cpu().numpy())
        rewards = reward_unit * model.outcome(imagined)[0].cpu().numpy()
        reward_errors.append(rewards - episodes.rewards[steps])
    return {
        "open_loop_observation_mse": float(np.concatenate(observation_errors).mean()),
        "open_loop_reward_mse": float(np.square(np.concatenate(reward_errors)).mean()),
    }
