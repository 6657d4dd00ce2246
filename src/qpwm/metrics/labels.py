"""Arrays are matched by position. Labels from pandas or xarray that say otherwise are refused."""

from collections.abc import Iterator
from typing import Any

from qpwm.errors import QpwmError

_BY_POSITION = "or pass .to_numpy() to match by position."


def labels(values: Any, axis: int) -> Any:
    """A pandas `Index`, or None for an array without labels."""
    if hasattr(values, "get_index"):
        return values.get_index(values.dims[axis])
    return values.axes[axis] if hasattr(values, "iloc") else None


def check_matched(ndim: int, **both: Any) -> None:
    """Of two arrays of one shape. Each may be a list of tables, or of series."""
    nested = any(isinstance(one, list | tuple) for one in both.values())
    for axis in range(min(ndim, 1) if nested else ndim):
        check_labels(**{name: labels(one, axis) for name, one in both.items()})
    if nested and ndim > 1:
        for i, parts in enumerate(zip(*map(_rows, both.values()), strict=True)):
            named = zip(both, parts, strict=True)
            check_matched(ndim - 1, **{f"{name}[{i}]": part for name, part in named})


def _rows(values: Any) -> Iterator[Any]:
    """A table itself iterates over its columns' names."""
    return (getattr(values, "iloc", values)[i] for i in range(len(values)))


def check_labels(**both: Any) -> None:
    """Of two axes that must line up."""
    (first, a), (second, b) = both.items()
    if a is None or b is None:
        name, other, own = (first, second, a) if b is None else (second, first, b)
        # Text has no order of its own, so it cannot show that it was shuffled.
        if own is not None and own.inferred_type != "string" and not own.is_monotonic_increasing:
            raise QpwmError(
                f"The labels of {name} are not in ascending order, and {other} has none to match "
                f"them with. Sort them if its rows ascend, {_BY_POSITION}"
            )
    elif not a.equals(b) and a.tolist() != b.tolist():  # `equals` is strict about nullable types
        odd = sorted(map(repr, set(a.tolist()) ^ set(b.tolist())))
        cause = f"{odd[0]} is in only one" if odd else "they come in another order"
        raise QpwmError(
            f"The labels of {first} and {second} differ: {cause}. Give both the same rows and "
            f"columns in the same order, as .reindex_like() does, {_BY_POSITION}"
        )
