"""Latents that took no training, to set a model's scores against."""

import numpy as np
from scipy.special import expit

WIDTH = 64


def untrained_latents(
    frames: np.ndarray,
    seen: np.ndarray,
    actions: np.ndarray,
    n_actions: int,
    vectors: np.ndarray | None = None,
) -> np.ndarray:
    """The last state [H, WIDTH] of a GRU with fixed random weights. The arrays are an export's."""
    rng, flat = np.random.default_rng(0), frames.reshape(len(frames), -1).astype(float)
    flat -= flat.mean(0)
    flat /= np.sqrt(flat.var(0).sum()) or 1  # so that the size of an observation does not matter
    of_frame = flat @ rng.normal(size=(flat.shape[1], 3 * WIDTH))
    of_action = rng.normal(size=(n_actions + 1, 3 * WIDTH))  # the last row is for "no action"
    if vectors is not None:
        of_action = np.pad(vectors / (vectors.std() or 1), ((0, 1), (0, 0))) @ of_action[:-1]
    recurrent = rng.normal(size=(WIDTH, 3 * WIDTH)) / np.sqrt(WIDTH)

    latents = np.zeros((len(seen), WIDTH))
    for frame, action in zip(seen.T, actions.T, strict=True):
        before = latents[on := frame >= 0]
        inputs = np.split(of_frame[frame[on]] + of_action[action[on]], 3, axis=1)
        carried = np.split(before @ recurrent, 3, axis=1)
        reset, keep = expit(inputs[0] + carried[0]), expit(inputs[1] + carried[1])
        latents[on] = keep * before + (1 - keep) * np.tanh(inputs[2] + reset * carried[2])
    return latents
