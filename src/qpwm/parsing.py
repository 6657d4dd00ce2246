"""Read YAML as people type it, and match a name however it is spelt."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from yaml.reader import ReaderError

from qpwm.errors import QpwmError

_TAG = "tag:yaml.org,2002:"
# The keys whose values take YAML's own types. Every other value has a type that we know.
_TASK_ARGUMENT = re.compile(r"tasks\.[^.]*\.(arguments|splits\.[^.]*)\.", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    """A YAML loader that leaves numbers and truth values as text, and refuses a repeated key.

    PyYAML's would turn a folder named 1.10 into 1.1, drop the zero that shows the precision of a
    memo's 12.50, read 010 as 8 and 48:00 as 2,880, and keep the last of two equal keys.
    """

    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        """Read a whole number in base 10. One that YAML puts in another base stays text."""
        is_decimal = re.fullmatch(r"[-+]?(0|[1-9][\d_]*)", node.value)
        return self.construct_yaml_int(node) if is_decimal else node.value

    def construct_text(self, node: yaml.ScalarNode) -> str:
        """Return a value as it was typed."""
        return node.value

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Parse a mapping, and refuse it if it sets a key twice."""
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

    def construct_as_typed(self, node: yaml.Node, prefix: str) -> Any:
        """Turn a node into dicts, lists, text and None. `prefix` is its dotted key, as in `a.b.`

        Only a task's arguments become numbers or truth values, since nothing else says their type.
        """
        if isinstance(node, yaml.MappingNode):
            self.flatten_mapping(node)
            pairs = ((self.construct_scalar(key), value) for key, value in node.value)
            return {key: self.construct_as_typed(value, f"{prefix}{key}.") for key, value in pairs}
        if isinstance(node, yaml.SequenceNode):
            return [self.construct_as_typed(item, prefix) for item in node.value]
        type_is_guessed = node.tag.removeprefix(_TAG) in ("bool", "int", "float")
        if type_is_guessed and not _TASK_ARGUMENT.match(prefix):
            return node.value
        return self.construct_object(node)


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_whole_number)
_Loader.add_constructor(f"{_TAG}timestamp", _Loader.construct_text)
_Loader.add_constructor(f"{_TAG}value", _Loader.construct_text)  # a lone =
_Loader.add_implicit_resolver(  # YAML 1.1 lacks 1e-3
    f"{_TAG}float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_argument(pair: str) -> dict[str, Any]:
    """Read one KEY=VALUE of `--config` as {key: value}.

    The value is YAML, except for `results`: a folder's name may hold a # or a colon.
    """
    found = re.fullmatch(r"""([A-Za-z][\w-]*\w(?:\.[\w.-]+)?)=(['"]?)(.*)\2""", pair, re.DOTALL)
    if not found:
        raise QpwmError(f"--config takes KEY=VALUE, not '{pair}'. Put targets before it.")
    key, _, text = found.groups()
    if key.lower() == "results":
        return {key: text or None}
    return {key: parse_yaml(text, pair, f"{key}.")}


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file of settings as a dict, with its numbers and truth values still as text."""
    values = parse_yaml(read_bytes(path), str(path)) or {}
    if not isinstance(values, dict):
        raise QpwmError(f"{path} must hold 'key: value' lines, like config/config.yaml.")
    return values


def read_bytes(path: Path) -> bytes:
    """Read a file that the user named, or raise a QpwmError that says why it cannot be read."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise QpwmError(f"{path} cannot be read ({error.strerror}). Check the path.") from None


def parse_yaml(text: str | bytes, source: str, prefix: str = "") -> Any:
    """Parse YAML, leaving its numbers and truth values as text. Errors name the `source`.

    If the text is the value of one setting, `prefix` is that setting's key and a dot.
    """
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        return None if node is None else loader.construct_as_typed(node, prefix)
    except QpwmError as error:
        raise QpwmError(f"{source}: {error} Keep one, with all that you meant in it.") from None
    except ReaderError as error:
        raise QpwmError(
            f"{source} is not UTF-8 text, at position {error.position}. Save it as UTF-8."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise QpwmError(
            f"{source} cannot be read as YAML: {error}\n"
            "Use plain spaces, not tabs or no-break ones, and put quotes around text with signs."
        ) from None


def known_spelling(name: Any, valid: Iterable[str]) -> Any:
    """Turn a name as it was typed, such as `BD-S`, into the valid one that it means, `bds`.

    Capitals and punctuation do not count. A name with no match, or several, comes back unchanged.
    """
    matches = [known for known in valid if _letters(known) == _letters(str(name))]
    return matches[0] if isinstance(name, str) and len(matches) == 1 else name


def _letters(name: str) -> str:
    """Reduce a name to its letters, in lower case, and its digits."""
    return re.sub(r"[\W_]", "", name.lower())
