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
    """Run a GRU with fixed random weights over each history, and give its last state [H, WIDTH].

    The arrays are those of `Histories.steps`: `seen` [H, L] holds rows of `frames`, and is negative
    after a history's end. If actions are vectors, `actions` holds rows of `vectors`.
    """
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
        running = frame >= 0
        before = latents[running]
        inputs = np.split(of_frame[frame[running]] + of_action[action[running]], 3, axis=1)
        carried = np.split(before @ recurrent, 3, axis=1)
        reset, keep = expit(inputs[0] + carried[0]), expit(inputs[1] + carried[1])
        latents[running] = keep * before + (1 - keep) * np.tanh(inputs[2] + reset * carried[2])
    return latents
