"""MD's squared error over all pairs of one seed's latents, with its gradient."""

import numpy as np

from qpwm.kernels.compiling import Indices, Matrix, kernel
from qpwm.study.fast.kernels.layers import zeros
from qpwm.study.fast.kernels.products import ZERO, by_padded, empty, multiply, padded
from qpwm.study.fast.kernels.rows import add_rows, dots, dots_backward, through_relu
from qpwm.study.fast.kernels.simd import WIDTH, fma, if_positive, load, size_of, store

_PAIRS_AT_ONCE = 252  # few enough that a block goes forward and back within the cache


@kernel
def _combine(
    latents: Matrix, own: Matrix, first: Indices, second: Indices, features: Matrix, hidden: Matrix
) -> None:
    size = latents.shape[1]
    products = features[:, :size]
    for p in range(len(first)):
        for j in range(0, size, WIDTH):
            a, b = load(latents, first[p], j), load(latents, second[p], j)
            store(products, p, j, a * b)
            store(features, p, size + j, size_of(a - b))
            store(hidden, p, j, load(own, first[p], j) + load(own, second[p], j))


@kernel
def _combine_backward(
    latents: Matrix, first: Indices, second: Indices, d_features: Matrix, d_latents: Matrix
) -> None:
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
    own: np.ndarray,
    *weights: np.ndarray,
) -> tuple[float, list[np.ndarray]]:
    """Its sum over pairs [2, P], and half the gradients of that for `latents` and all after it.

    `own` is each latent's share of the first layer. The `weights` are that layer's for the product
    and the gap, and then the weight and bias of the two others.
    """
    w_first, w_second, b_second, w_last, b_last = weights
    gradients = [zeros(*one.shape) for one in (latents, own, *weights)]
    d_latents, d_own, d_first, d_second, d_b_second, d_last, d_b_last = gradients
    forward = [padded(w) for w in (w_first, w_second)]
    backward = [padded(w.T) for w in (w_first, w_second)]
    size, total = latents.shape[1], 0.0
    buffers = [empty(_PAIRS_AT_ONCE, n * size) for n in (2, 1, 1, 1)]
    everywhere = np.zeros(_PAIRS_AT_ONCE, np.int64)
    for start in range(0, len(targets), _PAIRS_AT_ONCE):
        block = slice(start, start + _PAIRS_AT_ONCE)
        i, j = pairs[:, block]
        features, hidden, second, d_hidden = (buffer[: len(i)] for buffer in buffers)
        _combine(latents, own, i, j, features, hidden)
        by_padded(features, forward[0], hidden, hidden, True)
        by_padded(hidden, forward[1], b_second, second, True)
        dots(second, w_last.T, b_last.item(), errors := np.empty(len(i), np.float32))
        errors -= targets[block]
        total += float(np.square(errors).sum())

        d_b_last += errors.sum()
        dots_backward(errors, d_outputs := second, w_last.T, d_last.T)
        multiply(hidden.T, d_outputs, d_second, d_second, False)
        add_rows(d_outputs, everywhere, d_b_second)
        by_padded(d_outputs, backward[1], ZERO, d_hidden, False)
        through_relu(d_hidden, hidden)
        multiply(features.T, d_hidden, d_first, d_first, False)
        add_rows(d_hidden, i, d_own)
        add_rows(d_hidden, j, d_own)
        by_padded(d_hidden, backward[0], ZERO, features, False)
        _combine_backward(latents, i, j, features, d_latents)
    return total, gradients
