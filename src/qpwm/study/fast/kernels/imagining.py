"""The RSSM's step without an observation, as the planner takes it."""

from qpwm.kernels.compiling import Doubles, Indices, Matrix, kernel
from qpwm.study.fast.kernels.products import Padded, empty, multiply_padded
from qpwm.study.fast.kernels.recurrence import gru_cell
from qpwm.study.fast.kernels.rows import dots
from qpwm.study.fast.kernels.simd import WIDTH, load, sigmoid, store

_BLOCK = 96  # rows that go through every layer together, and so stay in the cache


@kernel
def imagine(
    w_z: Padded,
    drives: Matrix,
    w_h: Padded,
    b_h: Matrix,
    w_prior: Padded,
    b_prior: Matrix,
    w_mean: Padded,
    b_mean: Matrix,
    w_heads: Padded,
    b_heads: Matrix,
    w_last: Matrix,
    b_last: Matrix,
    states: Matrix,
    parents: Indices,
    actions: Indices,
    out: Matrix,
    outcomes: Doubles,
) -> None:
    """Step the RSSM from each of `states[parents]`, and predict the reward and continuation there.

    The last five arguments are those of `InferenceModel.branch`. `drives` has a row for each
    action. The first layers of the two heads lie side by side in `w_heads`, and their last layers
    have a row each in `w_last`.
    """
    size, n_hidden = len(w_h), w_last.shape[1]
    before, hidden = empty(_BLOCK, states.shape[1]), empty(_BLOCK, b_heads.shape[1])
    gates, carried = empty(_BLOCK, 3 * size), empty(_BLOCK, 3 * size)
    predictions = empty(2, _BLOCK)
    for first in range(0, len(out), _BLOCK):
        latents = out[first : first + _BLOCK]
        n, h = len(latents), latents[:, :size]
        for i in range(n):
            for j in range(0, states.shape[1], WIDTH):
                store(before, i, j, load(states, parents[first + i], j))
            for j in range(0, 3 * size, WIDTH):
                store(gates, i, j, load(drives, actions[first + i], j))
        multiply_padded(before[:n, size:], w_z, gates[:n], gates[:n], False)
        multiply_padded(before[:n, :size], w_h, b_h, carried[:n], False)
        gru_cell(gates, carried, before, h)
        multiply_padded(h, w_prior, b_prior, hidden[:n, :n_hidden], True)
        multiply_padded(hidden[:n, :n_hidden], w_mean, b_mean, latents[:, size:], False)
        multiply_padded(latents, w_heads, b_heads, hidden[:n], True)
        for head in range(2):
            head_hidden = hidden[:n, head * n_hidden : (head + 1) * n_hidden]
            dots(head_hidden, w_last[head:], b_last[head, 0], predictions[head])
        for j in range(0, n, WIDTH):
            store(predictions, 1, j, sigmoid(load(predictions, 1, j)))
        for i in range(n):
            outcomes[0, first + i], outcomes[1, first + i] = predictions[0, i], predictions[1, i]
