"""The VAE whose mean codes give the visual domains' particle filter its likelihood."""

import numpy as np
import torch

from qpwm.streams import stream
from qpwm.study.agent.models.features import features, fit_features, squared_errors
from qpwm.study.agent.models.layers import MLP, generators, take
from qpwm.study.agent.training.adam import Adam
from qpwm.study.config.settings import VaeSettings
from qpwm.tasks.episodes import FrameCodes

CODE_SIZE = 32
_HIDDEN, _BATCH, _LEARNING_RATE = 64, 500, 1e-3


def train_vae(
    bank: np.ndarray, replay_frames: np.ndarray, settings: VaeSettings, seed: int
) -> tuple[FrameCodes, list[float]]:
    """Train a VAE on the replay's frames, and return the bank's codes and each epoch's loss."""
    rng, (torch_rng,) = np.random.default_rng(stream(seed, "vae")), generators([seed], "vae")
    seen = rng.choice(replay_frames, settings.frames, replace=settings.frames > len(replay_frames))
    constants = fit_features("pixels", bank, seen)
    inputs, unit = features(torch.tensor(bank), constants), constants["feature_unit"][None]
    encoder = MLP([torch_rng], inputs.shape[1], _HIDDEN, 2 * CODE_SIZE)
    decoder = MLP([torch_rng], CODE_SIZE, _HIDDEN, inputs.shape[1])
    adam, losses = Adam([*encoder.parameters(), *decoder.parameters()], _LEARNING_RATE), []

    for _ in range(settings.epochs):
        losses.append(0.0)
        for batch in np.split(rng.permutation(seen), range(_BATCH, len(seen), _BATCH)):
            distinct, frame_of_row = map(torch.from_numpy, np.unique(batch, return_inverse=True))
            frames = inputs.index_select(0, distinct)[None]
            mean, log_variance = take(encoder(frames), frame_of_row[None]).chunk(2, dim=-1)
            code = mean + (log_variance / 2).exp() * torch.randn(mean.shape, generator=torch_rng)
            # A Gaussian decoder whose variance is that of the pixels.
            surprise = squared_errors(decoder, unit, code, frames, frame_of_row[None]) / (
                2 * unit**2
            )
            kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1) / 2
            loss = (surprise + kl).mean()
            adam.step(torch.autograd.grad(loss, adam.weights))
            losses[-1] += loss.item() * len(batch) / len(seen)

    with torch.no_grad():
        return FrameCodes(encoder(inputs[None])[0, :, :CODE_SIZE].numpy(), seen), losses
