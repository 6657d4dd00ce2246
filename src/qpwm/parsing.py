"""Settings as people write them: YAML files, and the many spellings of a value."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from yaml.reader import ReaderError

from qpwm.errors import QpwmError

YAML_ADVICE = "Use plain spaces, not tabs or no-break ones, and put quotes around text with signs."
_TAG = "tag:yaml.org,2002:"
# Every other setting has a type of its own, which says how to read its text.
_TASK_ARGUMENT = re.compile(r"tasks\.[^.]*\.(arguments|splits\.[^.]*)\.", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys, and read 010 as 8 and 48:00 as 2,880."""

    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        plain = re.fullmatch(r"[-+]?(0|[1-9][\d_]*)", node.value)
        return self.construct_yaml_int(node) if plain else node.value

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return node.value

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

    def typed(self, node: yaml.Node, key: str) -> Any:
        """Values stay as they were typed, or a folder named 1.10 would become 1.1."""
        if isinstance(node, yaml.MappingNode):
            self.flatten_mapping(node)
            pairs = ((self.construct_scalar(name), value) for name, value in node.value)
            return {name: self.typed(value, f"{key}{name}.") for name, value in pairs}
        if isinstance(node, yaml.SequenceNode):
            return [self.typed(item, key) for item in node.value]
        guessed = node.tag.removeprefix(_TAG) in ("bool", "int", "float")
        if guessed and not _TASK_ARGUMENT.match(key):
            return node.value
        return self.construct_object(node)


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_whole_number)
_Loader.add_constructor(f"{_TAG}timestamp", _Loader.construct_text)
_Loader.add_constructor(f"{_TAG}value", _Loader.construct_text)  # a lone =
_Loader.add_implicit_resolver(  # YAML 1.1 lacks 1e-3
    f"{_TAG}float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_argument(pair: str) -> dict[str, Any]:
    """KEY=VALUE, whose value is YAML. A folder's name is not: it may hold a # or a colon."""
    found = re.fullmatch(r"""([A-Za-z][\w-]*\w(?:\.[\w.-]+)?)=(['"]?)(.*)\2""", pair, re.DOTALL)
    if not found:
        raise QpwmError(f"--config takes KEY=VALUE, not '{pair}'. Put targets before it.")
    key, _, text = found.groups()
    return {key: (text or None) if key.lower() == "results" else _read(text, pair, f"{key}.")}


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = _read(path.read_bytes(), str(path)) or {}
    except OSError as error:
        raise QpwmError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    if not isinstance(values, dict):
        raise QpwmError(f"{path} must hold 'key: value' lines, like config/config.yaml.")
    return values


def _read(text: str | bytes, source: str, key: str = "") -> Any:
    try:
        loader = _Loader(text)
        return (node := loader.get_single_node()) and loader.typed(node, key)
    except QpwmError as error:
        raise QpwmError(f"In {source}, {error} Keep one, with all that you meant in it.") from None
    except ReaderError as error:
        raise QpwmError(
            f"{source} is not UTF-8 text, at position {error.position}. Save it as UTF-8."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise QpwmError(f"{source} cannot be read as YAML: {error}\n{YAML_ADVICE}") from None


def known_spelling(name: Any, valid: Iterable[str]) -> Any:
    """`BD-S` is `bds`: capitals and punctuation do not count, if that leaves one match."""
    same = [one for one in valid if _bare(one) == _bare(str(name))]
    return same[0] if isinstance(name, str) and len(same) == 1 else name


def as_list(value: Any) -> list[Any]:
    """One item, or several with commas between them."""
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else [value]


def as_count(value: Any) -> Any:
    """The validator would not take `2e5` or `200.` for a whole number."""
    if isinstance(value, str) and re.fullmatch(r"\d+(\.|(\.\d*)?[eE]\+?\d{1,2})", value):
        return float(value)
    return value


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
