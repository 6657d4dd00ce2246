"""The RSSM's step without an observation, as the planner takes it."""

from qpwm.kernels.compiling import Doubles, Indices, Matrix, kernel
from qpwm.study.fast.kernels.products import Padded, by_padded, empty
from qpwm.study.fast.kernels.recurrence import cell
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
    """`drives` has a row for each action. The rest is as in `InferenceModel.branch`.

    The first layers of reward and continuation lie side by side, and their last have a row each.
    """
    size, n_hidden = len(w_h), w_last.shape[1]
    before, hidden = empty(_BLOCK, states.shape[1]), empty(_BLOCK, b_heads.shape[1])
    gates, carried = empty(_BLOCK, 3 * size), empty(_BLOCK, 3 * size)
    found = empty(2, _BLOCK)
    for first in range(0, len(out), _BLOCK):
        latents = out[first : first + _BLOCK]
        n, h = len(latents), latents[:, :size]
        for i in range(n):
            for j in range(0, states.shape[1], WIDTH):
                store(before, i, j, load(states, parents[first + i], j))
            for j in range(0, 3 * size, WIDTH):
                store(gates, i, j, load(drives, actions[first + i], j))
        by_padded(before[:n, size:], w_z, gates[:n], gates[:n], False)
        by_padded(before[:n, :size], w_h, b_h, carried[:n], False)
        cell(gates, carried, before, h)
        by_padded(h, w_prior, b_prior, hidden[:n, :n_hidden], True)
        by_padded(hidden[:n, :n_hidden], w_mean, b_mean, latents[:, size:], False)
        by_padded(latents, w_heads, b_heads, hidden[:n], True)
        for head in range(2):
            own = hidden[:n, head * n_hidden : (head + 1) * n_hidden]
            dots(own, w_last[head:], b_last[head, 0], found[head])
        for j in range(0, n, WIDTH):
            store(found, 1, j, sigmoid(load(found, 1, j)))
        for i in range(n):
            outcomes[0, first + i], outcomes[1, first + i] = found[0, i], found[1, i]
