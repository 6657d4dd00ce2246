"""Layers that hold one set of weights per seed and run them all in one batched product."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from qpwm.streams import stream


def generators(seeds: Sequence[int], *names: str | int) -> list[Generator]:
    """Make one torch generator for each seed, on the random stream that has these names."""
    return [Generator().manual_seed(stream(seed, *names)) for seed in seeds]


def initial_weights(
    rngs: Sequence[Generator], rows: int, columns: int, fan_in: int
) -> nn.Parameter:
    """Draw a weight [M, rows, columns] from the distribution that `torch.nn.Linear` starts with."""
    draws = torch.stack([torch.rand(rows, columns, generator=rng) for rng in rngs])
    return nn.Parameter((2 * draws - 1) / fan_in**0.5)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Select different rows for each seed: values [M, N, C] at index [M, R] give [M, R, C]."""
    n_models, n_rows, _ = values.shape
    flat = index + torch.arange(0, n_models * n_rows, n_rows, device=index.device)[:, None]
    return values.flatten(0, 1).index_select(0, flat.flatten()).unflatten(0, index.shape)


class Linear(nn.Module):
    """A linear layer for a stack of seeds, which maps [M, rows, n_in] to [M, rows, n_out]."""

    def __init__(self, rngs: Sequence[Generator], n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = initial_weights(rngs, n_in, n_out, n_in)
        self.bias = initial_weights(rngs, 1, n_out, n_in)

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply each seed's weight and bias to its rows of inputs."""
        return torch.baddbmm(self.bias, inputs, self.weight)


class MLP(nn.ModuleList):
    """A multilayer perceptron for a stack of seeds: linear layers with a ReLU between them."""

    def __init__(self, rngs: Sequence[Generator], *sizes: int) -> None:
        super().__init__(Linear(rngs, n_in, n_out) for n_in, n_out in pairwise(sizes))

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layers in turn, with no ReLU after the last."""
        first, *rest = self
        outputs = first(inputs)
        for layer in rest:
            outputs = layer(outputs.relu_())
        return outputs
