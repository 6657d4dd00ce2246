"""Checking the arrays that users hand to the statistics."""

from typing import Any

import numpy as np

from qpwm.errors import QpwmError


def finite_array(values: Any, name: str) -> np.ndarray:
    """Float64 from a list, an array or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    try:
        array = np.asarray(values, dtype=float)
    except (RuntimeError, TypeError, ValueError) as error:
        raise QpwmError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.size == 0:
        raise QpwmError(f"{name} is empty.")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise QpwmError(f"{name} has a missing, NaN or infinite value at {where}. Fill it in.")
    return array
