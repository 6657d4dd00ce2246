"""`RecurrentModel.filter` for one seed, forward and backward. Its rows are packed by time step."""

from qpwm.kernels.compiling import Indices, Matrix, Real, kernel
from qpwm.study.fast.kernels.products import Padded, multiply_padded
from qpwm.study.fast.kernels.rows import through_relu
from qpwm.study.fast.kernels.simd import WIDTH, fma, load, sigmoid, softplus, store


@kernel
def gru_cell(gates: Matrix, carried: Matrix, before: Matrix, h: Matrix) -> None:
    """Compute a GRU's next `h` from the state `before`.

    `gates` and `carried` are the linear terms of its input and of that state. `gates` are
    overwritten with (reset, update, new).
    """
    size = h.shape[1]
    resets, updates, news = gates[:, :size], gates[:, size : 2 * size], gates[:, 2 * size :]
    for i in range(len(h)):
        for j in range(0, size, WIDTH):
            store(resets, i, j, sigmoid(load(resets, i, j) + load(carried, i, j)))
            store(updates, i, j, sigmoid(load(updates, i, j) + load(carried, i, size + j)))
    for i in range(len(h)):
        for j in range(0, size, WIDTH):
            new = fma(load(resets, i, j), load(carried, i, 2 * size + j), load(news, i, j))
            new = fma(sigmoid(2 * new), 2, -1)  # tanh
            store(news, i, j, new)
            store(h, i, j, fma(load(updates, i, j), load(before, i, j) - new, new))


@kernel
def _gru_cell_backward(
    gates: Matrix, carried: Matrix, before: Matrix, d_h: Matrix, d_before: Matrix
) -> None:
    """Backpropagate `d_h` through a GRU's gates, adding its direct part to `d_before`.

    `gates` and `carried` are overwritten with the gradients of those linear terms.
    """
    size = d_h.shape[1]
    resets, updates, news = gates[:, :size], gates[:, size : 2 * size], gates[:, 2 * size :]
    d_resets, d_updates = carried[:, :size], carried[:, size : 2 * size]
    for i in range(len(d_h)):
        for j in range(0, size, WIDTH):
            reset, update, new = load(resets, i, j), load(updates, i, j), load(news, i, j)
            kept = load(d_h, i, j) * update
            replaced = load(d_h, i, j) - kept
            d_new = replaced * (1 - new * new)
            d_update = replaced * update * (load(before, i, j) - new)
            d_reset = d_new * load(carried, i, 2 * size + j) * reset * (1 - reset)
            store(d_before, i, j, load(d_before, i, j) + kept)
            store(resets, i, j, d_reset)
            store(d_resets, i, j, d_reset)
            store(updates, i, j, d_update)
            store(d_updates, i, j, d_update)
            store(news, i, j, d_new)
            store(carried, i, 2 * size + j, d_new * reset)


@kernel
def forward(
    widths: Indices,
    w_input: Padded,
    w_h: Padded,
    w_post: Padded,
    w_out: Padded,
    b_h: Matrix,
    b_out: Matrix,
    min_std: Real,
    noise: Matrix,
    inputs: Matrix,
    gates: Matrix,
    carried: Matrix,
    hidden: Matrix,
    posterior: Matrix,
    latents: Matrix,
) -> None:
    """Run the RSSM's filter along a packed batch, filling `latents` and the arrays before it.

    `inputs` are (the latent before, the action, 1), and come in with 0 for that latent. `hidden`
    comes in as the evidence.
    """
    size, earlier, first = len(w_h), 0, 0
    n_z = latents.shape[1] - size
    before, z = inputs[:, : size + n_z], latents[:, size:]
    for width in widths:  # `first` is the first row of this time, and `earlier` of the one before
        rows = slice(first, first + width)
        for i in range(width if first else 0):
            for j in range(0, size + n_z, WIDTH):
                store(before, first + i, j, load(latents, earlier + i, j))
        h = latents[rows, :size]
        multiply_padded(inputs[rows, size:], w_input, b_h[:, :0], gates[rows], False)
        multiply_padded(inputs[rows, : size if first else 0], w_h, b_h, carried[rows], False)
        gru_cell(gates[rows], carried[rows], inputs[rows], h)
        multiply_padded(h, w_post, hidden[rows], hidden[rows], True)
        multiply_padded(hidden[rows], w_out, b_out, posterior[rows], False)
        for i in range(first, first + width):
            for j in range(0, n_z, WIDTH):
                std = softplus(load(posterior, i, n_z + j)) + min_std
                store(z, i, j, fma(std, load(noise, i, j), load(posterior, i, j)))
        earlier, first = first, first + width


@kernel
def backward(
    widths: Indices,
    w_z: Padded,
    w_h: Padded,
    w_post: Padded,
    w_out: Padded,
    noise: Matrix,
    inputs: Matrix,
    gates: Matrix,
    carried: Matrix,
    hidden: Matrix,
    posterior: Matrix,
    d_hidden: Matrix,
    d_posterior: Matrix,
    d_latents: Matrix,
) -> None:
    """Backpropagate through the RSSM's filter, from the last time step to the first.

    It takes the weights transposed, and the arrays that `forward` filled. It fills `d_hidden`, adds
    to `d_posterior` and `d_latents`, and overwrites `gates` and `carried` with their gradients.
    """
    size, last = gates.shape[1] // 3, len(gates)
    n_z = d_latents.shape[1] - size
    d_h, d_z, d_mean = d_latents[:, :size], d_latents[:, size:], d_posterior[:, :n_z]
    for t in range(len(widths) - 1, -1, -1):
        first = last - widths[t]
        earlier = first - widths[t - 1] if t else 0  # at time 0, what is written there is unused
        rows, before = slice(first, last), slice(earlier, earlier + widths[t])
        for i in range(first, last):
            for j in range(0, n_z, WIDTH):
                store(d_mean, i, j, load(d_mean, i, j) + load(d_z, i, j))
                slope = sigmoid(load(posterior, i, n_z + j)) * load(noise, i, j)
                d_std = fma(load(d_z, i, j), slope, load(d_posterior, i, n_z + j))
                store(d_posterior, i, n_z + j, d_std)
        multiply_padded(d_posterior[rows], w_out, hidden[:1, :0], d_hidden[rows], False)
        through_relu(d_hidden[rows], hidden[rows])
        multiply_padded(d_hidden[rows], w_post, d_h[rows], d_h[rows], False)
        _gru_cell_backward(gates[rows], carried[rows], inputs[rows], d_h[rows], d_h[before])
        if t:
            multiply_padded(carried[rows], w_h, d_h[before], d_h[before], False)
            multiply_padded(gates[rows], w_z, d_z[before], d_z[before], False)
        last = first
