"""python encode.py HISTORIES.npz LATENTS.npy: encode each history, with numpy alone.

The model is a random recurrent network. Put yours in its place.
"""

import sys

import numpy as np

export = np.load(sys.argv[1])
frames, seen, actions, lengths = (export[name] for name in ("frames", "seen", "actions", "lengths"))
frames = frames.reshape(len(frames), -1).astype(np.float32)

rng, size = np.random.default_rng(0), 32
evidence = frames @ rng.normal(size=(frames.shape[1], size)) / np.linalg.norm(frames, axis=1).max()
w_action = 0.1 * rng.normal(size=(export["n_actions"] + 1, size))  # the last row is for -1
w_state = np.linalg.qr(rng.normal(size=(size, size)))[0]

latents = np.zeros((len(lengths), size))
for t in range(lengths.max()):
    on = t < lengths
    latents[on] = np.tanh(latents[on] @ w_state + evidence[seen[on, t]] + w_action[actions[on, t]])
np.save(sys.argv[2], latents)
