"""One seed's layers on numpy arrays, with their backward passes written out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qpwm.study.fast.kernels.products import ZERO, empty, multiply
from qpwm.study.fast.kernels.rows import dots, dots_backward, sum_rows, through_relu


def product(
    a: np.ndarray, b: np.ndarray, start: np.ndarray = ZERO, relu: bool = False
) -> np.ndarray:
    assert a.shape[1] == len(b)  # no kernel checks its bounds
    multiply(a, b, start, out := empty(len(a), b.shape[1]), relu)
    return out


def zeros(n_rows: int, n_columns: int) -> np.ndarray:
    (out := empty(n_rows, n_columns)).fill(0)
    return out


def rows_at(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return matrix.take(rows, 0, empty(len(rows), matrix.shape[1]), "clip")  # which is unbuffered


class Layer(NamedTuple):
    weight: np.ndarray
    d_weight: np.ndarray
    bias: np.ndarray
    d_bias: np.ndarray

    def __call__(self, inputs: np.ndarray, relu: bool = False) -> np.ndarray:
        return product(inputs, self.weight, self.bias, relu)

    def backward(
        self, inputs: np.ndarray, d_outputs: np.ndarray, d_inputs: np.ndarray | None
    ) -> None:
        """Set its own gradients, and add to that of the inputs."""
        multiply(inputs.T, d_outputs, ZERO, self.d_weight, False)
        sum_rows(d_outputs, self.d_bias)
        if d_inputs is not None:
            multiply(d_outputs, self.weight.T, d_inputs, d_inputs, False)


class Head:
    """Two layers with a ReLU between them, applied to `inputs`."""

    def __init__(self, layers: Sequence[Layer], inputs: np.ndarray) -> None:
        (self.first, self.last), self.inputs = layers, inputs
        self.hidden = self.first(inputs, relu=True)

    def outputs(self) -> np.ndarray:
        return self.last(self.hidden)

    def backward(self, d_outputs: np.ndarray, d_inputs: np.ndarray) -> None:
        self.last.backward(self.hidden, d_outputs, None)
        self.backward_from(product(d_outputs, self.last.weight.T), d_inputs)

    def backward_from(self, d_hidden: np.ndarray, d_inputs: np.ndarray) -> None:
        through_relu(d_hidden, self.hidden)
        self.first.backward(self.inputs, d_hidden, d_inputs)


class ScalarHead(Head):
    """With one output, as [N]."""

    def outputs(self) -> np.ndarray:
        out = np.empty(len(self.hidden), np.float32)
        dots(self.hidden, self.last.weight.T, self.last.bias.item(), out)
        return out

    def backward(self, d_outputs: np.ndarray, d_inputs: np.ndarray) -> None:
        self.last.d_weight[:], self.last.d_bias[:] = 0, d_outputs.sum()
        dots_backward(d_outputs, self.hidden, self.last.weight.T, self.last.d_weight.T)
        self.first.backward(self.inputs, self.hidden, d_inputs)
