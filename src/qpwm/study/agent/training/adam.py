"""Adam without `torch.optim.Adam`, which imports torch's compiler and so costs a job seconds."""

from collections.abc import Sequence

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
