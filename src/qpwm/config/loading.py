"""Lay a preset and a user's settings over the defaults, and check the result."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from qpwm.config.parsing import as_count, as_list, known_spelling, read_yaml
from qpwm.config.settings import Settings
from qpwm.config.validation import conflicts, unknown_names
from qpwm.envs import ENVS
from qpwm.errors import QpwmError
from qpwm.objectives import OBJECTIVES

_T = TypeVar("_T")
_PACKAGED = Path(__file__).parents[1] / "_workflow"  # in a wheel
ROOT = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[3]  # where the Snakefile is
FOLDER, TEMPLATES = ROOT / "config", ROOT / "workflow/report"
_OPTIONAL = "objective", "like", "policy", "results", "account", "partition", "gpu_partition"
PRESETS = sorted(path.stem for path in (FOLDER / "presets").glob("*.yaml"))


def load_settings(*overrides: Mapping[str, Any]) -> Settings:
    """config.yaml, then the preset, then each of the overrides."""
    defaults = read_yaml(FOLDER / "config.yaml")
    defaults["definitions"] = read_yaml(FOLDER / "conditions.yaml")
    preset = known_spelling(_merged(defaults, *overrides)["preset"], PRESETS)
    _raise(unknown_names("preset", [str(preset)], PRESETS))
    values = _merged(defaults, read_yaml(FOLDER / "presets" / f"{preset}.yaml"), *overrides)
    tasks = values["tasks"] or {}
    if isinstance(tasks, dict):  # a file's name alone stands for its section
        tasks = {name: {"source": t} if isinstance(t, str) else t for name, t in tasks.items()}
    values = _respelt(values, values["definitions"]) | {"preset": preset, "tasks": tasks}
    if values["results"] is None:
        values["results"] = f"results/{preset}"

    _raise(_misshapen(Settings, values))
    if isinstance(values["definitions"], dict) and isinstance(values["selection"], dict):
        values["definitions"] = {name: _resolved(values, name) for name in values["definitions"]}
    try:
        settings = TypeAdapter(Settings).validate_python(values)
    except ValidationError as error:
        _raise(map(_explain, error.errors()))
    _raise(conflicts(settings))
    return settings


def restore_settings(stored: Mapping[str, Any]) -> Settings:
    """From a run's record. They were checked then; a key that is newer takes its default."""
    values = _merged(read_yaml(FOLDER / "config.yaml"), {"results": "results"}, stored)
    return TypeAdapter(Settings).validate_python(values)


def parse_section(cls: type[_T], text: str) -> _T:
    """One section from the JSON that a stage's script is given."""
    try:
        return TypeAdapter(cls).validate_json(text)
    except ValidationError as error:
        raise QpwmError("\n".join(map(_explain, error.errors()))) from None


def _merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win. `a.b: 1` means `a: {b: 1}`, and one item stands for a list of it."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            key, _, rest = str(dotted).partition(".")
            key = known_spelling(key, merged) if key != key.lower() else key
            value, before = {rest: value} if rest else value, merged.get(key)
            if value == "null" and key in _OPTIONAL:  # --config gives only text
                value = None
            if isinstance(value, Mapping):
                value = _merged(before if isinstance(before, dict) else {}, value)
            elif isinstance(before, list) and not isinstance(value, list):
                value = as_list(value)
            elif type(before) is int:
                value = as_count(value)
            merged[key] = value
    return merged


def _respelt(section: Mapping[str, Any], definitions: Any) -> dict[str, Any]:
    """With the names of domains, conditions and objectives in their own spelling."""
    conditions = list(definitions) if isinstance(definitions, dict) else []
    names = {"domain": list(ENVS), "objective": list(OBJECTIVES), "like": conditions}
    names |= {"domains": list(ENVS), "conditions": conditions}
    respelt: dict[str, Any] = {}
    for key, value in section.items():
        if isinstance(value, dict):
            respelt[key] = _respelt(value, definitions)
        elif isinstance(value, list):
            respelt[key] = [known_spelling(item, names.get(key, [])) for item in value]
        else:
            respelt[key] = known_spelling(value, names.get(key, []))
    return respelt


def _resolved(values: Mapping[str, Any], name: str, heirs: tuple[str, ...] = ()) -> Any:
    """A definition with what it takes from the one it is `like`, and a number for `selected`."""
    own, selection = values["definitions"][name], values["selection"]
    if not all(
        isinstance(one, dict) for one in (own, selection["published"], selection["defaults"])
    ):
        return own  # the validator will say what is wrong
    if own.get("coefficient") == "selected":
        unswept = (selection["defaults"] | selection["published"]).get(name, 1)
        own = own | {"coefficient": unswept, "selected_as": name}
    elif "coefficient" in own:
        own = own | {"selected_as": None}
    if (like := own.get("like")) is None:
        return own
    _raise(unknown_names(f"definitions.{name}.like", [str(like)], values["definitions"]))
    if like in (*heirs, name):
        _raise([f"definitions.{name}.like leads back to '{like}'. Define one of them in full."])
    parent = _resolved(values, like, (*heirs, name))
    return parent | own if isinstance(parent, dict) else own


def _raise(problems: Iterable[str]) -> None:
    if found := list(problems):
        raise QpwmError("\n  ".join(["The settings are not valid:", *found]))


def _misshapen(cls: Any, value: Any, key: str = "") -> Iterator[str]:
    """Unknown keys, and yes or no in place of a number, which pydantic would take as 1 or 0."""
    if is_dataclass(cls) and isinstance(value, dict):
        known = {field.name: field.type for field in fields(cls)}
        for name, inner in value.items():
            if name in known:
                yield from _misshapen(known[name], inner, f"{key}{name}.")
            else:
                section, _, last = (meant := _nearest_key(key, name, known)).rpartition(".")
                form = f" Write it as {section}={{{last}: ...}}." if section and not key else ""
                yield f"Unknown key '{key}{name}'. Did you mean '{meant}'?{form}"
    elif get_origin(cls) is dict and isinstance(value, dict):
        for name, inner in value.items():
            yield from _misshapen(get_args(cls)[1], inner, f"{key}{name}.")
    elif get_origin(cls) is list and isinstance(value, list):
        for item in value:
            yield from _misshapen(get_args(cls)[0], item, key)
    elif cls in (int, float) and isinstance(value, bool):
        yield f"{key[:-1]} must be a number, not {value}."


def _nearest_key(prefix: str, name: str, siblings: Iterable[str]) -> str:
    """A key from the same section, unless one from another is closer."""
    sections = [field for field in fields(Settings) if is_dataclass(field.type)]
    keys = {f.name: f"{s.name}.{f.name}" for s in sections for f in fields(s.type)}  # type: ignore[arg-type]
    keys |= {field.name: field.name for field in fields(Settings)}
    keys |= {sibling: prefix + sibling for sibling in siblings}
    close = get_close_matches(name.lower(), keys, 1, 0.6)
    return keys[(close or get_close_matches(name.lower(), list(siblings), 1, 0))[0]]


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"])) or "The JSON"
    if error["type"] == "missing":
        return f"{key} is missing."
    if error["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", error["ctx"]["expected"])
        return next(unknown_names(key, [str(error["input"])], choices))
    if error["type"] == "less_than_equal":
        return f"{key} cannot be {error['input']}: the limit is {error['ctx']['le']:,}."
    if error["type"] == "dataclass_type":
        return f"{key} is a section: write {key}: {{key: value}}, not {error['input']!r}."
    return f"{key} cannot be {error['input']!r}. {error['msg']}."
