"""Checking the values of the arrays that users hand to the statistics and the losses."""

import re
from typing import Any

import numpy as np

from qpwm.errors import QpwmError

# Of squared distances, as a share of the largest. It covers a step of bfloat16, and `torch.cdist`,
# whose error is in the squares.
_ROUNDING = 0.02


def finite_array(values: Any, name: str) -> np.ndarray:
    """Float64 from a list, an array, a table or a tensor on any device."""
    try:
        if hasattr(values, "detach"):
            values = (values if values.is_complex() else values.double()).numpy(force=True)
        array = np.asarray(_masked_as_nan(values))
        if (
            array.dtype.kind in "cmM"
        ):  # numpy would drop an imaginary part, and count a time's units
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(float, copy=False)
    except (RuntimeError, TypeError, ValueError) as error:
        raise QpwmError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.size == 0:
        raise QpwmError(f"{name} is empty.")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise QpwmError(
            f"{name} has a missing, masked, NaN or infinite value at {where}. "
            "Fill it in, or leave it out of every argument."
        )
    return array


def _masked_as_nan(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [_masked_as_nan(one) for one in values]
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return values


def latent_array(latents: Any) -> np.ndarray:
    """Of a table, only if its columns are one numbered series: an id or a length is no latent."""
    series: dict[str, Any] = {}
    for column in getattr(latents, "columns", ()):
        series.setdefault(re.sub(r"\d+", "", str(column)), column)
    if len(series) > 1:
        raise QpwmError(
            f"latents has unlike columns, such as {list(series.values())[:5]}, and each would "
            "become a dimension. Select the latent's own, and pass latents[columns].to_numpy()."
        )
    return finite_array(latents, "latents")


def matrix_faults(distances: Any) -> tuple[Any, Any]:
    """Whether an array or a tensor [..., B, B] has a diagonal, and whether it is asymmetric."""
    squares = (distances / distances.max()) ** 2
    diagonal, asymmetry = squares.diagonal(0, -2, -1), abs(squares - squares.mT)
    return (diagonal > _ROUNDING).any(), (asymmetry > _ROUNDING).any()
