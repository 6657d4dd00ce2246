"""Check what a user hands to a loss, without waiting for a device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qpwm.errors import QpwmError
from qpwm.metrics.arrays import finite_array, flat_layers, latent_array, matrix_faults, state_parts
from qpwm.metrics.labels import check_labels, labels

_BELOW_ZERO = 1e-4  # of the largest distance: the rounding of such as 1 - cosine


def checked_batch(latents: Any, test_distances: Any) -> tuple[Tensor, Tensor]:
    """Check a user's latents [B, Z] and test distances [B, B], and return them as tensors.

    Both are on the latents' device, each in the precision in which the loss works on it.
    """
    parts = state_parts(latents)
    z = _join_state([_latent_tensor(part) for part in parts])
    if z.is_cpu and isinstance(test_distances, Tensor):
        test_distances = test_distances.cpu()  # before it is cast: an Apple GPU has no float64
    # Half precision cannot resolve small distances, or a scale's small steps.
    dtype = torch.promote_types(z.dtype, torch.float32)
    if _counts_as_tensor(test_distances):
        targets = torch.as_tensor(test_distances, dtype=dtype)
    else:  # copied, since torch takes no reversed view
        array = finite_array(test_distances, "test_distances").copy()
        targets = torch.as_tensor(array, dtype=dtype)
    if dtype.is_complex:
        raise QpwmError("Latents must be real. Pass torch.view_as_real(latents).flatten(1).")
    if z.ndim != 2 or len(z) < 2 or z.shape[1] < 1:
        raise QpwmError(f"Latents must be [B, Z] with B >= 2, not {list(z.shape)}.")
    if tuple(targets.shape) != (len(z), len(z)):
        raise QpwmError(
            f"{len(z)} latents need test distances of [{len(z)}, {len(z)}], "
            f"not {list(targets.shape)}."
        )
    for part in parts:
        if not (_counts_as_tensor(part) and _counts_as_tensor(test_distances)):
            rows = labels(part, max(getattr(part, "ndim", 0) - 2, 0))
            for axis in (0, 1):
                check_labels(latents=rows, test_distances=labels(test_distances, axis))
    # Compiled, the backward pass is autocast after all, unless it is in double precision.
    autocasts_backward = torch.compiler.is_compiling() and torch.is_autocast_enabled(z.device.type)
    z = z.to(torch.float64 if autocasts_backward and not z.is_mps else dtype)
    return z, _checked_targets(targets, z.device)


def _latent_tensor(part: Any) -> Tensor:
    """Turn one part of a user's latents, which may be any kind of array, into a tensor."""
    return torch.as_tensor(part if _counts_as_tensor(part) else latent_array(part).copy())


def _join_state(parts: list[Tensor]) -> Tensor:
    """Lay a recurrent state's parts and layers side by side."""
    if parts[0].ndim > 1:
        parts = flat_layers("latents", parts, parts[0].shape[-2])
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


def _counts_as_tensor(values: Any) -> bool:
    """Say whether a value is a tensor, or an array or list that the compiler traces as one."""
    traced = torch.compiler.is_compiling() and type(values) in (np.ndarray, list)
    return traced or isinstance(values, Tensor)


def _checked_targets(targets: Tensor, device: torch.device) -> Tensor:
    """Move test distances to the device, and raise `QpwmError` if they are malformed.

    Where reading them would stall a GPU or split a graph, malformed ones turn to NaN instead.
    """
    traced = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
    if targets.is_cpu and not traced:
        for message, found in _faults(targets.detach()).items():
            if found:
                raise QpwmError(f"test_distances {message}")
        return targets.to(device)
    targets = targets.to(device)
    faulty = torch.stack(list(_faults(targets.detach()).values())).any()
    return targets + torch.where(faulty, torch.nan, 0.0)  # a sum, so that its gradient is NaN too


def _faults(targets: Tensor) -> dict[str, Tensor]:
    """Test a matrix of distances for each fault, and map its message to whether it is found."""
    diagonal, asymmetric = matrix_faults(targets)
    return {
        "has a NaN or infinite value. Fill it in.": ~targets.isfinite().all(),
        "has a negative value. Pass distances, not differences or scores.": (
            targets.min() < -_BELOW_ZERO * targets.max()
        ),
        "is not 0 on its diagonal. Pass distances, not similarities, with rows and columns in "
        "the same order.": diagonal,
        # Only pairs i < j are read, so an upper triangle is as good as the whole.
        "is not symmetric. Pass the whole matrix: of a lower triangle d, that is d + d.T.": (
            asymmetric & (targets.tril(-1) != 0).any()
        ),
    }
