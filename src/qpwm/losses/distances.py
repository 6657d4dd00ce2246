"""Distances between the latents of a batch."""

import torch
from torch import Tensor


def squared_distances(latents: Tensor) -> Tensor:
    """Compute the squared Euclidean distances [..., B, B] between latents [..., B, Z].

    It takes one matrix product. Centring the latents first limits cancellation.
    """
    centred = latents - latents.mean(-2, keepdim=True)
    gram = centred @ centred.mT
    if torch.compiler.is_compiling():  # Inductor can get the gradient of a diagonal view wrong
        norms = (gram * torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)).sum(-1)
    else:
        norms = gram.diagonal(dim1=-2, dim2=-1)
    return norms[..., :, None] + norms[..., None, :] - 2 * gram
