"""The two layers that touch observations: the encoder's first and the decoder's last.

Frames that differ still share their sky or floor. So the features are cut into strips, and each
distinct strip of a batch is multiplied once.
"""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from qpwm.study.fast.kernels.layers import Layer, product, zeros
from qpwm.study.fast.kernels.packing import renumber
from qpwm.study.fast.kernels.products import ZERO, empty, multiply
from qpwm.study.fast.kernels.rows import add_rows, dots, sum_rows

STRIP = 768  # features


class Strip(NamedTuple):
    """One range of columns of a batch's frames, with each distinct row of it listed once."""

    columns: slice
    rows: np.ndarray  # [U, STRIP] those that are distinct in a batch
    of_frame: np.ndarray  # [F] -> U


class Bank:
    """The features of every distinct observation, indexed by which of their strips are equal."""

    def __init__(self, features: np.ndarray) -> None:
        self.features, self.squared_norms = features, np.einsum("ij,ij->i", features, features)
        self._columns = [slice(j, j + STRIP) for j in range(0, features.shape[1], STRIP)]
        several = len(self._columns) > 1
        self._firsts = [
            _first_equal(features[:, columns]) if several else np.arange(len(features))
            for columns in self._columns
        ]

    def strips(self, frames: np.ndarray, scratch: np.ndarray) -> list[Strip]:
        """Cut these frames of the bank into strips. `scratch` is for `renumber`."""
        strips, distinct = [], np.empty_like(frames)
        for columns, first in zip(self._columns, self._firsts, strict=True):
            of_frame = first[frames]
            count = renumber(of_frame, scratch, distinct, 0)
            strips.append(Strip(columns, self.features[distinct[:count], columns], of_frame))
        return strips


def _first_equal(rows: np.ndarray) -> np.ndarray:
    """Find, for each row, the index of the first row that equals it."""
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(blake2b(row).digest(), i) for i, row in enumerate(rows)])


def encode(layer: Layer, strips: list[Strip]) -> np.ndarray:
    """Apply the encoder's first layer, and its ReLU, to each frame of a batch."""
    parts = (product(rows, layer.weight[columns])[of_frame] for columns, rows, of_frame in strips)
    return np.maximum(sum(parts, layer.bias), 0)


def encode_backward(layer: Layer, strips: list[Strip], d_outputs: np.ndarray) -> None:
    """Set the gradients of the encoder's first layer, from that of its outputs before the ReLU."""
    sum_rows(d_outputs, layer.d_bias)
    for columns, rows, of_frame in strips:
        shares = zeros(len(rows), d_outputs.shape[1])
        add_rows(d_outputs, of_frame, shares)
        multiply(rows.T, shares, ZERO, layer.d_weight[columns], False)


def decode(
    layer: Layer, strips: list[Strip], hidden: np.ndarray, frames: np.ndarray, slope: float
) -> tuple[float, np.ndarray]:
    """Compute the decoder's squared error and its gradients without forming a prediction.

    It returns the sum over rows of |h W - x|^2 - |x|^2, as `squared_errors` expands it, and the
    gradient by `hidden`; and it sets the layer's gradients. All gradients are of `slope` times half
    the sum. `hidden` has a last column for the bias, and `frames` gives each row's frame x.
    """
    size, n_frames = hidden.shape[1], len(strips[0].of_frame)
    pull, by_frame = -slope * hidden, zeros(n_frames, size)
    outer = product(hidden.T, -pull)
    add_rows(pull, frames, by_frame)
    projected, gram = zeros(n_frames, size), zeros(size, size)
    for columns, rows, of_frame in strips:
        # With W below the strip's rows, one product gives x W' and W W', and one the gradient.
        weight, bias, n = layer.weight[:, columns], layer.bias[:, columns], len(rows)
        both = np.concatenate([rows, weight, bias], out=empty(n + size, rows.shape[1]))
        products, shares = empty(n + size, size), zeros(n + size, size)
        multiply(both, both[n:-1].T, ZERO, products[:, :-1], False)
        dots(both, bias, 0, products[:, -1])
        projected += products[of_frame]
        gram += products[n:]
        add_rows(by_frame, of_frame, shares)
        shares[n:] = outer
        d_both = product(shares.T, both)
        layer.d_weight[:, columns], layer.d_bias[:, columns] = d_both[:-1], d_both[-1:]
    projected = projected[frames]
    half_gradient = product(hidden, gram) - projected
    return float(((half_gradient - projected) * hidden).sum()), slope * half_gradient
