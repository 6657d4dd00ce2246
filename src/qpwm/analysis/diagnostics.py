"""What a trained model's latents look like, and how well it predicts without observations."""

import numpy as np
import torch
from torch import Tensor

from qpwm.models.frozen import FrozenRSSM
from qpwm.responses.pairs import HeldoutPairs
from qpwm.simulation.episodes import Episodes, Histories


def encode(model: FrozenRSSM, bank: np.ndarray, histories: Histories) -> Tensor:
    """f(h): the posterior-mean state at the end of each history, [H, Z]."""
    latents = model.start(len(histories))
    for time in range(histories.lengths.max()):
        rows = np.flatnonzero(histories.lengths > time)
        steps = histories.offsets[rows] + time
        latents[rows] = model.observe(
            latents[rows],
            torch.tensor(histories.actions[steps], device=model.device),
            torch.tensor(bank[histories.observations[steps]]).to(latents),
        )
    return latents


def latent_distances(latents: Tensor, pairs: HeldoutPairs) -> np.ndarray:
    first, second = latents.cpu().double().numpy()[pairs.rows.T]
    return np.linalg.norm(first - second, axis=1)


def open_loop_errors(
    model: FrozenRSSM, bank: np.ndarray, episodes: Episodes, depth: int
) -> dict[str, float]:
    """Mean squared errors over each episode's last `depth` steps, imagined from actions alone."""
    histories = episodes.histories
    seen = np.maximum(1, histories.lengths - depth)
    latents = encode(model, bank, histories.prefixes(np.arange(len(histories)), seen))
    observation_errors, reward_errors = [], []
    for ahead in range(depth):
        rows = np.flatnonzero(seen + ahead < histories.lengths)
        steps = histories.offsets[rows] + seen[rows] + ahead
        actions = torch.tensor(histories.actions[steps], device=model.device)
        latents[rows] = imagined = model.imagine(latents[rows], actions)
        observations = bank[histories.observations[steps]].reshape(len(rows), model.n_features)
        observation_errors.append(model.decode(imagined).cpu().numpy() - observations)
        reward_errors.append(model.outcome(imagined)[0].cpu().numpy() - episodes.rewards[steps])
    return {
        "open_loop_observation_mse": float(np.square(np.concatenate(observation_errors)).mean()),
        "open_loop_reward_mse": float(np.square(np.concatenate(reward_errors)).mean()),
    }
