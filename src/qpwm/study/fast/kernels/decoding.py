"""The metric decoder's squared error over all pairs of one seed's latents, with its gradient."""

import numpy as np

from qpwm.kernels.compiling import Indices, Matrix, kernel
from qpwm.study.fast.kernels.layers import zeros
from qpwm.study.fast.kernels.products import ZERO, empty, multiply, multiply_padded, padded
from qpwm.study.fast.kernels.rows import add_rows, dots, dots_backward, through_relu
from qpwm.study.fast.kernels.simd import WIDTH, absolute, fma, if_positive, load, store

_PAIRS_AT_ONCE = 252  # few enough that a block goes forward and back within the cache


@kernel
def _pair_features(
    latents: Matrix,
    shares: Matrix,
    first: Indices,
    second: Indices,
    features: Matrix,
    hidden: Matrix,
) -> None:
    """Fill in each pair's `features` (a * b, |a - b|), and start `hidden` as its shares' sum."""
    size = latents.shape[1]
    products = features[:, :size]
    for p in range(len(first)):
        for j in range(0, size, WIDTH):
            a, b = load(latents, first[p], j), load(latents, second[p], j)
            store(products, p, j, a * b)
            store(features, p, size + j, absolute(a - b))
            store(hidden, p, j, load(shares, first[p], j) + load(shares, second[p], j))


@kernel
def _pair_features_backward(
    latents: Matrix, first: Indices, second: Indices, d_features: Matrix, d_latents: Matrix
) -> None:
    """Backpropagate from each pair's features (a * b, |a - b|), adding to `d_latents`."""
    size = latents.shape[1]
    for p in range(len(first)):
        for j in range(0, size, WIDTH):
            a, b = load(latents, first[p], j), load(latents, second[p], j)
            d_product, d_gap = load(d_features, p, j), load(d_features, p, size + j)
            signed = if_positive(a - b, d_gap) - if_positive(b - a, d_gap)
            store(d_latents, first[p], j, fma(d_product, b, load(d_latents, first[p], j) + signed))
            store(
                d_latents, second[p], j, fma(d_product, a, load(d_latents, second[p], j) - signed)
            )


def squared_error(
    pairs: np.ndarray,
    targets: np.ndarray,
    latents: np.ndarray,
    shares: np.ndarray,
    *weights: np.ndarray,
) -> tuple[float, list[np.ndarray]]:
    """Sum the metric decoder's squared errors over pairs [2, P], and backpropagate them.

    It returns the sum, and half its gradients by `latents`, `shares` and each of the `weights`.
    `shares` are from `MetricDecoding.split_first_layer`. The `weights` are the first layer's for
    the product and the gap, and then the weight and bias of the two other layers.
    """
    w_first, w_second, b_second, w_last, b_last = weights
    gradients = [zeros(*array.shape) for array in (latents, shares, *weights)]
    d_latents, d_shares, d_first, d_second, d_b_second, d_last, d_b_last = gradients
    forward = [padded(w) for w in (w_first, w_second)]
    backward = [padded(w.T) for w in (w_first, w_second)]
    size, total = latents.shape[1], 0.0
    buffers = [empty(_PAIRS_AT_ONCE, n * size) for n in (2, 1, 1, 1)]
    to_first_row = np.zeros(_PAIRS_AT_ONCE, np.int64)
    for start in range(0, len(targets), _PAIRS_AT_ONCE):
        block = slice(start, start + _PAIRS_AT_ONCE)
        i, j = pairs[:, block]
        features, hidden, second, d_hidden = (buffer[: len(i)] for buffer in buffers)
        _pair_features(latents, shares, i, j, features, hidden)
        multiply_padded(features, forward[0], hidden, hidden, True)
        multiply_padded(hidden, forward[1], b_second, second, True)
        errors = np.empty(len(i), np.float32)
        dots(second, w_last.T, b_last.item(), errors)
        errors -= targets[block]
        total += float(np.square(errors).sum())

        d_b_last += errors.sum()
        dots_backward(errors, second, w_last.T, d_last.T)
        d_outputs = second  # which now holds its gradient
        multiply(hidden.T, d_outputs, d_second, d_second, False)
        add_rows(d_outputs, to_first_row, d_b_second)
        multiply_padded(d_outputs, backward[1], ZERO, d_hidden, False)
        through_relu(d_hidden, hidden)
        multiply(features.T, d_hidden, d_first, d_first, False)
        add_rows(d_hidden, i, d_shares)
        add_rows(d_hidden, j, d_shares)
        multiply_padded(d_hidden, backward[0], ZERO, features, False)
        _pair_features_backward(latents, i, j, features, d_latents)
    return total, gradients
