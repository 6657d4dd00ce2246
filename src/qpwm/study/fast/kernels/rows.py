"""The row-by-row operations that a layer needs beside its matrix products."""

from qpwm.kernels.compiling import Indices, Matrix, Real, Vector, kernel
from qpwm.study.fast.kernels.simd import WIDTH, fma, if_positive, load, store, sum_of


@kernel
def through_relu(gradient: Matrix, outputs: Matrix) -> None:
    """Backpropagate through a ReLU in place, by zeroing the gradient where its output is 0."""
    for i in range(len(outputs)):
        for j in range(0, outputs.shape[1], WIDTH):
            store(gradient, i, j, if_positive(load(outputs, i, j), load(gradient, i, j)))


@kernel
def add_rows(rows: Matrix, to: Indices, out: Matrix) -> None:
    """Add each row to the row of `out` that `to` names: out[to[i]] += rows[i]."""
    for i in range(len(rows)):
        for j in range(0, rows.shape[1], WIDTH):
            store(out, to[i], j, load(out, to[i], j) + load(rows, i, j))


@kernel
def sum_rows(rows: Matrix, out: Matrix) -> None:
    """Set the one row of `out` to the sum of all the rows."""
    for j in range(0, rows.shape[1], WIDTH):
        store(out, 0, j, load(rows, 0, j))
    for i in range(1, len(rows)):
        for j in range(0, rows.shape[1], WIDTH):
            store(out, 0, j, load(out, 0, j) + load(rows, i, j))


@kernel
def dots(rows: Matrix, weight: Matrix, bias: Real, out: Vector) -> None:
    """Apply a linear layer that has one output: out = rows @ weight[0] + bias.

    A matrix product would use just one entry of each SIMD vector for this.
    """
    for i in range(len(rows)):
        sums = load(rows, i, 0) * load(weight, 0, 0)
        for j in range(WIDTH, rows.shape[1], WIDTH):
            sums = fma(load(rows, i, j), load(weight, 0, j), sums)
        out[i] = sum_of(sums) + bias


@kernel
def dots_backward(d_out: Vector, rows: Matrix, weight: Matrix, d_weight: Matrix) -> None:
    """Backpropagate through `dots` and the ReLU before it, adding to `d_weight`.

    `rows` come in as the ReLU's outputs, and are overwritten with the gradient of its inputs.
    """
    for i in range(len(rows)):
        for j in range(0, rows.shape[1], WIDTH):
            store(d_weight, 0, j, fma(load(rows, i, j), d_out[i], load(d_weight, 0, j)))
            store(rows, i, j, if_positive(load(rows, i, j), load(weight, 0, j) * d_out[i]))
