"""Settings as people write them: YAML files, and the many spellings of a value."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from qpwm.errors import QpwmError


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys, and read 010 as 8 and 48:00 as 2,880."""

    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        plain = re.fullmatch(r"[-+]?(0|[1-9][\d_]*)", node.value)
        return self.construct_yaml_int(node) if plain else node.value

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value != "<<":
                line = key.start_mark.line + 1
                if key.value in lines:
                    raise QpwmError(
                        f"'{key.value}' is set twice, on lines {lines[key.value]} and {line}."
                    )
                lines[key.value] = line
        return node


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)


def read_argument(pair: str) -> dict[str, Any]:
    """KEY=VALUE, whose value is YAML or else plain text. Refuses one that sets a key twice."""
    key, _, text = pair.partition("=")
    try:
        return {key: yaml.load(text, _Loader)}
    except yaml.YAMLError:
        return {key: text}
    except QpwmError:
        raise QpwmError(f"{pair} sets a key twice. Keep one.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(path.read_bytes(), _Loader) or {}
    except QpwmError as error:
        raise QpwmError(f"In {path}, {error} Keep one, with all that you meant in it.") from None
    except (OSError, yaml.YAMLError) as error:
        raise QpwmError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(values, dict):
        raise QpwmError(f"{path} must hold 'key: value' lines, like config/config.yaml.")
    keys = list(_dotted_keys(values))
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise QpwmError(f"In {path}, '{twice[0]}' is set twice, in two spellings. Keep one.")
    return values


def _dotted_keys(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield from (
            _dotted_keys(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else [f"{prefix}{key}"]
        )


def known_spelling(name: Any, valid: Iterable[str]) -> Any:
    """`BD-S` is `bds`: capitals and punctuation do not count, if that leaves one match."""
    same = [one for one in valid if _bare(one) == _bare(str(name))]
    return same[0] if isinstance(name, str) and len(same) == 1 else name


def as_list(value: Any) -> list[Any]:
    """One item, or several with commas between them."""
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else [value]


def as_count(value: Any) -> Any:
    """YAML 1.1 reads `2e5` as text."""
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d{1,2}", value):
        return float(value)
    return value


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
