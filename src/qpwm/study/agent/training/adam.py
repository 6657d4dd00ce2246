"""Adam without `torch.optim.Adam`, which imports torch's compiler and so costs a job seconds."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

BETAS, EPSILON = (0.9, 0.999), 1e-8


class Adam:
    """PyTorch's fused Adam, with its state as plain tensors that a checkpoint can hold."""

    def __init__(self, weights: Sequence[Tensor], learning_rate: float) -> None:
        self.weights, self._rate = list(weights), learning_rate
        self.state = {
            "mean": [torch.zeros_like(weight) for weight in weights],
            "square": [torch.zeros_like(weight) for weight in weights],
            "step": [torch.zeros((), device=weight.device) for weight in weights],
        }

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """Move each weight by one step of Adam, given the gradients in the order of `weights`."""
        adam(
            self.weights,
            [gradient.contiguous() for gradient in gradients],
            self.state["mean"],
            self.state["square"],
            [],
            self.state["step"],
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=self._rate,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )

    def step_by_kernel(self, gradients: Sequence[Tensor]) -> None:
        """Make the same step with our CPU kernel, for contiguous single-precision weights."""
        from qpwm.study.fast.kernels.adam import adam

        count = self.state["step"][0].item() + 1
        first, second = (1 - beta**count for beta in BETAS)
        numbers = 1 - BETAS[0], 1 - BETAS[1], self._rate / first, second**-0.5, EPSILON
        for (*arrays, step), gradient in zip(self._arrays, gradients, strict=True):
            adam(*arrays, np.ascontiguousarray(gradient.numpy()).reshape(1, -1), *numbers)
            step[0, 0] = count

    @cached_property
    def _arrays(self) -> list[list[np.ndarray]]:
        """Each weight and its state, as numpy views of one row for the kernel."""
        tensors = zip(self.weights, *self.state.values(), strict=True)
        return [[part.detach().view(1, -1).numpy() for part in parts] for parts in tensors]
