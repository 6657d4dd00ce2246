"""Check the labels of pandas and xarray inputs.

Arrays are matched by position, so labels that say otherwise are refused.
"""

import re
from collections.abc import Iterator
from typing import Any

from qpwm.errors import QpwmError

_BY_POSITION = "or pass .to_numpy() to match by position."


def labels(values: Any, axis: int) -> Any:
    """Return the labels along an axis as a pandas `Index`, or None if the array has none."""
    if hasattr(values, "get_index"):
        return values.get_index(values.dims[axis])
    return values.axes[axis] if hasattr(values, "iloc") else None


def series_name(label: Any) -> str:
    """Name the numbered series that a column belongs to: z0 and z1 are both of `z#`."""
    return re.sub(r"\d+", "#", str(label))


def check_matched(ndim: int, **both: Any) -> None:
    """Refuse two arrays of one shape whose labels differ along any of their `ndim` axes.

    Each is passed under its name for messages, and may be a list of tables or of series.
    """
    nested = any(isinstance(values, list | tuple) for values in both.values())
    for axis in range(min(ndim, 1) if nested else ndim):
        check_labels(**{name: labels(values, axis) for name, values in both.items()})
    if nested and ndim > 1:
        for i, parts in enumerate(zip(*map(_rows, both.values()), strict=True)):
            named = zip(both, parts, strict=True)
            check_matched(ndim - 1, **{f"{name}[{i}]": part for name, part in named})


def _rows(values: Any) -> Iterator[Any]:
    """Iterate over the rows of an array, a list or a table. A table itself would give names."""
    return (getattr(values, "iloc", values)[i] for i in range(len(values)))


def check_labels(**both: Any) -> None:
    """Refuse the labels of two axes, each passed under its name, unless they line up.

    If only one axis has labels, they must ascend.
    """
    (first, first_labels), (second, second_labels) = both.items()
    if first_labels is None or second_labels is None:
        name, other = (first, second) if second_labels is None else (second, first)
        present = both[name]
        # Text has no order of its own, so it cannot show that it was shuffled.
        if (
            present is not None
            and present.inferred_type != "string"
            and not present.is_monotonic_increasing
        ):
            raise QpwmError(
                f"The labels of {name} are not in ascending order, and {other} has none to match "
                f"them with. Sort them if its rows ascend, {_BY_POSITION}"
            )
    # `equals` alone is too strict about nullable types.
    elif not first_labels.equals(second_labels) and first_labels.tolist() != second_labels.tolist():
        unshared = sorted(map(repr, set(first_labels.tolist()) ^ set(second_labels.tolist())))
        cause = f"{unshared[0]} is in only one" if unshared else "they come in another order"
        raise QpwmError(
            f"The labels of {first} and {second} differ: {cause}. Give both the same rows and "
            f"columns in the same order, as .reindex_like() does, {_BY_POSITION}"
        )
