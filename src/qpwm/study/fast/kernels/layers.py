"""One seed's layers on numpy arrays, with their backward passes written out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qpwm.study.fast.kernels.products import ZERO, empty, multiply
from qpwm.study.fast.kernels.rows import dots, dots_backward, sum_rows, through_relu


def product(
    a: np.ndarray, b: np.ndarray, start: np.ndarray = ZERO, relu: bool = False
) -> np.ndarray:
    """Return start + a @ b as a new matrix, after a ReLU if asked."""
    assert a.shape[1] == len(b)  # no kernel checks its bounds
    out = empty(len(a), b.shape[1])
    multiply(a, b, start, out, relu)
    return out


def zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Allocate a single-precision matrix of zeros that starts on a cache line."""
    out = empty(n_rows, n_columns)
    out.fill(0)
    return out


def rows_at(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Copy the given rows of a matrix into a new one that starts on a cache line."""
    out = empty(len(rows), matrix.shape[1])
    return matrix.take(rows, axis=0, out=out, mode="clip")  # the default mode makes another copy


class Layer(NamedTuple):
    """A linear layer's weight and bias, each with the array that receives its gradient."""

    weight: np.ndarray
    d_weight: np.ndarray
    bias: np.ndarray
    d_bias: np.ndarray

    def __call__(self, inputs: np.ndarray, relu: bool = False) -> np.ndarray:
        """Apply the layer to rows of inputs, and then a ReLU if asked."""
        return product(inputs, self.weight, self.bias, relu)

    def backward(
        self, inputs: np.ndarray, d_outputs: np.ndarray, d_inputs: np.ndarray | None
    ) -> None:
        """Set the gradients of the weight and bias, and add to `d_inputs` if that is given."""
        multiply(inputs.T, d_outputs, ZERO, self.d_weight, False)
        sum_rows(d_outputs, self.d_bias)
        if d_inputs is not None:
            multiply(d_outputs, self.weight.T, d_inputs, d_inputs, False)


class Head:
    """One pass of `inputs` through a two-layer MLP, which keeps what its backward pass needs."""

    def __init__(self, layers: Sequence[Layer], inputs: np.ndarray) -> None:
        (self.first, self.last), self.inputs = layers, inputs
        self.hidden = self.first(inputs, relu=True)

    def outputs(self) -> np.ndarray:
        """Apply the last layer to the hidden one."""
        return self.last(self.hidden)

    def backward(self, d_outputs: np.ndarray, d_inputs: np.ndarray) -> None:
        """Backpropagate from the outputs, into the layers' gradients and `d_inputs`."""
        self.last.backward(self.hidden, d_outputs, None)
        self.backward_from_hidden(product(d_outputs, self.last.weight.T), d_inputs)

    def backward_from_hidden(self, d_hidden: np.ndarray, d_inputs: np.ndarray) -> None:
        """Backpropagate from the hidden layer, through its ReLU and the first layer."""
        through_relu(d_hidden, self.hidden)
        self.first.backward(self.inputs, d_hidden, d_inputs)


class ScalarHead(Head):
    """A `Head` that has one output per row, as a vector [N]."""

    def outputs(self) -> np.ndarray:
        """Apply the last layer to the hidden one, giving a number for each row."""
        out = np.empty(len(self.hidden), np.float32)
        dots(self.hidden, self.last.weight.T, self.last.bias.item(), out)
        return out

    def backward(self, d_outputs: np.ndarray, d_inputs: np.ndarray) -> None:
        """Backpropagate from the outputs, as `Head` does. It overwrites the hidden layer."""
        self.last.d_weight[:], self.last.d_bias[:] = 0, d_outputs.sum()
        dots_backward(d_outputs, self.hidden, self.last.weight.T, self.last.d_weight.T)
        self.first.backward(self.inputs, self.hidden, d_inputs)
