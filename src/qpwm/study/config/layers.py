"""Merge layers of settings, such as the defaults, a preset and a user's file, into one dict.

Pydantic walks the settings, by a model that mirrors `Settings`. At each key its validator is given
a stack: all that the layers wrote there, in order. A section's validator deals its stack out among
its keys, and a single setting's takes the last value. Types and ranges are checked afterwards, on
the merged dict.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, partial
from itertools import pairwise, takewhile
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, create_model

from qpwm.parsing import known_spelling
from qpwm.study.config.settings import Settings
from qpwm.tasks.settings import TaskSettings


class _Written(NamedTuple):
    """What one layer wrote under a key."""

    layer: int
    value: Any


_Stack = list[_Written]


def merge_layers(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge layers of settings into one nested dict, in which later layers win.

    `a.b: 1` means `a: {b: 1}`, and an empty section sets nothing. Raises pydantic's
    ValidationError for an unknown key, and for one that a single layer sets twice.
    """
    stack = [_Written(number, layer) for number, layer in enumerate(layers)]
    return _merger().validate_python(stack).model_dump(exclude_unset=True)


@cache
def _merger() -> TypeAdapter[Any]:
    """Build the validator that merges a stack of whole layers."""
    return TypeAdapter(_merging_type(Settings))


def _merging_type(hint: Any) -> Any:
    """Make the pydantic type that merges a stack into one value, for a setting of type `hint`."""
    if is_dataclass(hint):
        keys: dict[str, Any] = {f.name: (_merging_type(f.type), None) for f in fields(hint)}
        section = create_model("Section", __config__=ConfigDict(extra="forbid"), **keys)
        return Annotated[section, BeforeValidator(partial(_stacks_by_field, hint))]
    if get_origin(hint) is dict:
        if (entry := get_args(hint)[1]) is Any:
            return Annotated[Any, BeforeValidator(_merged_arguments)]
        entries = dict[str, _merging_type(entry)]  # type: ignore[misc, valid-type]
        return Annotated[entries, BeforeValidator(_stacks_by_name)]
    return Annotated[Any, BeforeValidator(lambda stack: _converted(hint, _last(stack)))]


def _stacks_by_field(section: Any, stack: _Stack) -> dict[str, _Stack]:
    """Deal a section's stack out among its dataclass's fields, however their names are spelt."""
    if section is TaskSettings:  # a file's name alone stands for the whole section
        stack = [
            _Written(layer, {"source": value} if isinstance(value, str) else value)
            for layer, value in stack
        ]
    names = [field.name for field in fields(section)]

    def spelling(key: str, _: Iterable[str]) -> str:
        """Return the field's name that a key means, or else the key as it is."""
        # A mark before a key may be meant to indent it, or to comment it out.
        return known_spelling(key, names) if key[:1].isalpha() else key

    return _stacks_by_key(stack, spelling)


def _stacks_by_name(stack: _Stack) -> dict[str, _Stack]:
    """Deal a stack out among names that the user may add to, such as those of conditions.

    A name with capitals means an earlier one that it matches: `QP` changes `qp`.
    """
    return _stacks_by_key(
        stack, lambda name, earlier: name if name.islower() else known_spelling(name, earlier)
    )


def _stacks_by_key(
    stack: _Stack, spelling: Callable[[str, Iterable[str]], str], split_at_dots: bool = True
) -> dict[str, _Stack]:
    """Turn a stack of mappings into a stack for each of their keys.

    `spelling` is given a key and those found so far, and returns the key to file it under.
    """
    stacks: dict[str, _Stack] = {}
    for layer, section in stack:
        if not isinstance(section, Mapping | None):
            raise ValueError(f"is a section: give it {{key: value}}, not {section!r}.")
        for dotted, value in (section or {}).items():
            key, *inner_keys = str(dotted).split(".") if split_at_dots else [str(dotted)]
            for inner_key in reversed(inner_keys):
                value = {inner_key: value}
            stacks.setdefault(spelling(key, stacks), []).append(_Written(layer, value))
    return stacks


def _merged_arguments(stack: _Stack, split_at_dots: bool = True) -> dict[str, Any]:
    """Merge the arguments of a user's task, whose names and values are kept as they were typed.

    An argument that is itself a mapping is merged key by key too.
    """
    merged = {}
    for name, written in _stacks_by_key(stack, lambda name, _: name, split_at_dots).items():
        mappings = list(takewhile(lambda entry: isinstance(entry.value, Mapping), written[::-1]))
        merged[name] = _merged_arguments(mappings[::-1], False) if mappings else _last(written)
    return merged


def _last(stack: _Stack) -> Any:
    """Return the value that wins, and refuse a key that a single layer sets twice."""
    if any(earlier.layer == later.layer for earlier, later in pairwise(stack)):
        raise ValueError("is set twice, in two spellings. Keep one.")
    return stack[-1].value


def _converted(hint: Any, value: Any) -> Any:
    """Prepare a value for the check of its type, `hint`, where pydantic alone would misread it.

    `a, b` becomes a list, `null` becomes None, and `2e5` or `200.` becomes a count. True is refused
    for a number, and so is 2.000 for a count.
    """
    if hint == int | list[int]:
        hint = list[int] if isinstance(value, list) or "," in str(value) else int
    if get_origin(hint) is list and value is not None:
        return [_converted(get_args(hint)[0], item) for item in _as_list(value)]
    if hint in (str | None, int | None) and value == "null":
        return None
    is_count = hint in (int, int | None)
    if (is_count or hint is float) and isinstance(value, bool):
        raise ValueError(f"must be a number, not {value}.")
    if is_count and isinstance(value, str):
        if re.fullmatch(r"[1-9]\d{0,2}\.000", value):
            raise ValueError(
                f"is {value}, where the point may mark thousands. Write it with no point."
            )
        if re.fullmatch(r"\d+(\.|(\.\d*)?[eE]\+?\d{1,2})", value):
            return float(value)
    return value


def _as_list(value: Any) -> list[Any]:
    """Make a list of a list, of a single item, or of text with commas between its items."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list) else [value]
