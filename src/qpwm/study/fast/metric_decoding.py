"""The metric decoder's (MD) loss on a CPU, by kernels that keep no activations."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from qpwm.study.agent.objectives.md import MetricDecoding
from qpwm.study.fast.cpu import on_threads
from qpwm.study.fast.kernels.decoding import squared_error


def metric_decoding_loss(
    decoder: MetricDecoding, latents: Tensor, rows: Tensor
) -> dict[str, Tensor]:
    """Compute the same loss as `MetricDecoding.forward`, with the CPU's kernels."""
    pairs, targets = decoder.pairs_and_targets(rows)
    shares, pair_weights = decoder.split_first_layer(latents)
    weights = pair_weights, *decoder.rest.parameters()
    total = _SquaredError.apply(pairs, targets, latents, shares, *weights)
    return {"auxiliary": total / pairs.shape[1]}


class _SquaredError(torch.autograd.Function):
    """The kernel `squared_error`, run for each seed, as an operation that autograd can use."""

    @staticmethod
    def forward(ctx: Any, pairs: Tensor, *stacks: Tensor) -> Tensor:
        """Sum each seed's squared errors, and keep the gradients that the kernel finds with it."""
        arrays = (stack.detach().contiguous().numpy() for stack in stacks)
        by_seed = on_threads(partial(squared_error, pairs.numpy()), *arrays)
        totals, ctx.half_gradients = zip(*by_seed, strict=True)
        return torch.tensor(totals)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_totals: Tensor) -> tuple[Tensor | None, ...]:
        """Scale the gradients that `forward` kept. The pairs and their targets have none."""
        by_input = zip(*ctx.half_gradients, strict=True)
        halves = (torch.from_numpy(np.stack(by_seed)) for by_seed in by_input)
        return None, None, *(half.mul_(2 * d_totals[:, None, None]) for half in halves)
