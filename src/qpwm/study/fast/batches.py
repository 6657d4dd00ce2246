"""Lay out one seed's draw for the CPU's kernels, with no padding."""

from typing import NamedTuple

import numpy as np

from qpwm.study.agent.training.batches import Batches, Draw
from qpwm.study.fast.kernels.packing import pack, renumber


class Packed(NamedTuple):
    """One seed's sequences, time step after time step, the longest first. N counts their steps."""

    widths: np.ndarray  # [L] the number of rows at each time
    source: np.ndarray  # [N] -> steps of the whole replay
    unpacked: np.ndarray  # [N] -> these sequences' steps, end to end
    frames: np.ndarray  # [N] -> the batch's distinct observations
    actions: np.ndarray  # [N, A] one-hot, or vectors
    finals: np.ndarray  # [B] -> N, the last step of each sequence


def pack_draw(
    batches: Batches, draw: Draw, scratch: np.ndarray
) -> tuple[np.ndarray, Packed, Packed]:
    """Return a draw's distinct frames, its packed replay, and its packed supervised histories.

    `scratch` is for `renumber`, and has an entry for each frame of the bank.
    """
    replay = _pack_sequences(batches, draw.episodes)
    supervised = _pack_sequences(batches, batches.n_episodes + draw.rows)
    distinct, count = np.empty(len(replay.frames) + len(supervised.frames), int), 0
    for part in replay, supervised:
        count = renumber(part.frames, scratch, distinct, count)
    return distinct[:count], replay, supervised


def _pack_sequences(batches: Batches, sequences: np.ndarray) -> Packed:
    """Pack the given sequences by time step. Their `frames` are still rows of the whole bank."""
    lengths = batches.lengths[sequences]
    firsts = np.array([batches.starts[sequences], lengths.cumsum() - lengths])
    widths, finals = np.empty(lengths.max(initial=0), int), np.empty(len(lengths), int)
    steps = np.empty((2, lengths.sum()), int)
    pack(lengths, (-lengths).argsort(kind="stable"), firsts, widths, steps, finals)
    source, unpacked = steps
    frames, actions = batches.observations[source].astype(int), batches.actions[source]
    if actions.ndim == 1:  # NO_ACTION takes the last row, which is zeros
        one_hot = np.eye(batches.n_actions + 1, batches.n_actions, dtype=np.float32)
        actions = one_hot.take(actions, 0)
    return Packed(widths, source, unpacked, frames, actions, finals)
