"""Check and convert the arrays that users hand to the statistics and the losses."""

from typing import Any

import numpy as np

from qpwm.errors import QpwmError
from qpwm.metrics.labels import series_name

# The error allowed in a squared distance, as a share of the largest. It covers a step of bfloat16,
# and `torch.cdist`, whose error is in the squares.
_ROUNDING = 0.02
_MOST_LAYERS = 8  # of a recurrent network. More are as likely a window of its steps


def finite_array(values: Any, name: str) -> np.ndarray:
    """Convert a list, an array, a table or a tensor on any device to finite float64 values.

    Anything else raises a QpwmError that calls the argument `name`.
    """
    try:
        if hasattr(values, "detach"):
            values = values.detach().cpu()  # first, since an Apple GPU has no double precision
            values = (values if values.is_complex() else values.double()).numpy(force=True)
        array = np.asarray(_masked_as_nan(values))
        # Numpy would drop an imaginary part, and count a time's units.
        if array.dtype.kind in "cmM":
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
    """Put NaN in place of masked values, whose mask `np.asarray` would drop."""
    if isinstance(values, list | tuple):
        return [_masked_as_nan(item) for item in values]
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return values


def latent_array(latents: Any) -> np.ndarray:
    """Convert latents to finite float64 values.

    A table's columns must be one numbered series, as z0, z1, since an id or a length is no latent.
    """
    series: dict[str, Any] = {}
    for column in getattr(latents, "columns", ()):
        series.setdefault(series_name(column), column)
    if len(series) > 1:
        raise QpwmError(
            f"latents has unlike columns, such as {list(series.values())[:5]}, and each would "
            "become a dimension. Select the latent's, and pass latents[columns].to_numpy()."
        )
    return finite_array(latents, "latents")


def state_parts(latents: Any) -> list[Any]:
    """Split a state that comes as several arrays, like an LSTM's (h, c). Any other is one part."""
    if isinstance(latents, list | tuple) and any(getattr(part, "ndim", 0) > 1 for part in latents):
        return list(latents)
    return [latents]


def flat_layers(name: str, parts: list[Any], rows: int, steps: int | None = None) -> list[Any]:
    """Turn a recurrent state's arrays or tensors, [rows, Z] or [layers, rows, Z], into [rows, ...].

    One part that is no such state comes back as it is, for the caller to check. The outputs at all
    steps have the same shape as layers, so `steps`, the longest history's length, tells them apart.
    Without it, several layers are taken only in a pair (h, c).
    """
    if len(parts) == 1 and parts[0].ndim == 4 and len(parts[0]) == 2 != rows:
        parts = list(parts[0])  # (h, c), saved as one array
    first, is_pair = parts[0], len(parts) == 2
    if len(parts) == 1 and (first.ndim != 3 or first.shape[1] != rows):
        return parts
    leading = first.shape[:-1]
    if first.ndim > 3 or leading[-1:] != (rows,) or any(p.shape[:-1] != leading for p in parts):
        raise QpwmError(
            f"{name} holds arrays of shapes {[list(part.shape) for part in parts[:3]]}, which are "
            f"not the parts of one state, each [{rows}, Z] or [layers, {rows}, Z]. Give each "
            "history's latent after its last step alone, such as an LSTM's (h, c) with no output."
        )
    layers = (len(first) if first.ndim == 3 else 1) * (1 if is_pair else len(parts))
    # Steps may be counted with the first observation or without.
    may_be_steps = not is_pair if steps is None else layers >= steps - 1
    if layers > 1 and (may_be_steps or layers > _MOST_LAYERS or (layers == rows and not is_pair)):
        raise QpwmError(
            f"{name} holds {layers} arrays of [{rows}, {first.shape[-1]}], which may be layers or "
            "steps. If they are layers, join them, as torch.cat(list(h), -1) does. If not, give "
            "each history's latent after its last step alone."
        )
    return [part.swapaxes(0, -2).reshape(rows, -1) for part in parts]


def matrix_faults(distances: Any) -> tuple[Any, Any]:
    """Say whether distances [..., B, B] are not 0 on the diagonal, and whether not symmetric.

    They may be an array or a tensor. Both answers allow for rounding.
    """
    squares = (distances / distances.max()) ** 2
    diagonal, asymmetry = squares.diagonal(0, -2, -1), abs(squares - squares.mT)
    return (diagonal > _ROUNDING).any(), (asymmetry > _ROUNDING).any()
