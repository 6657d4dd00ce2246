"""Lay a preset and a user's settings over the defaults, and check the result."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from qpwm.envs import ENVS
from qpwm.errors import QpwmError
from qpwm.parsing import as_count, as_list, known_spelling, read_yaml
from qpwm.study.agent.objectives import OBJECTIVES
from qpwm.study.config.settings import Settings
from qpwm.study.config.validation import conflicts, unknown_names
from qpwm.tasks.settings import TaskSettings

_T = TypeVar("_T")
_PACKAGED = Path(__file__).parents[2] / "_workflow"  # in a wheel
ROOT = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[4]  # where the Snakefile is
FOLDER, TEMPLATES = ROOT / "config", ROOT / "workflow/report"
PRESETS = sorted(path.stem for path in (FOLDER / "presets").glob("*.yaml"))
# Older configs may use these names, so a definition with `objective` or `like` replaces ours whole.
_YIELDING = re.compile("qp-stress|qp-anchored|rnc-warm|tr-control|base-conv|stress-.*")
_WHOLE = int, int | None  # the types of settings that are counts


def load_settings(*overrides: Mapping[str, Any]) -> Settings:
    """config.yaml, then the preset, then each of the overrides."""
    defaults = read_yaml(FOLDER / "config.yaml")
    defaults["definitions"] = read_yaml(FOLDER / "conditions.yaml")
    preset = known_spelling(_merged(defaults, *overrides)["preset"], PRESETS)
    _raise(unknown_names("preset", [str(preset or "")], PRESETS))
    own = _merged(*overrides).get("definitions")
    for name, keys in own.items() if isinstance(own, dict) else ():
        if _YIELDING.fullmatch(name) and isinstance(keys, dict) and {"objective", "like"} & {*keys}:
            defaults["definitions"].pop(name, None)
    values = _merged(defaults, *_preset(preset), *overrides)
    values = _respelt(values, values) | {"preset": preset, "tasks": values["tasks"]}
    if values["results"] in (None, "null"):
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
    values["definitions"] = load_settings({"preset": "paper"}).definitions | values["definitions"]
    return TypeAdapter(Settings).validate_python(values)


def parse_section(cls: type[_T], text: str) -> _T:
    """One section from the JSON that a stage's script is given."""
    try:
        return TypeAdapter(cls).validate_json(text)
    except ValidationError as error:
        raise QpwmError("\n".join(map(_explain, error.errors()))) from None


def _preset(name: str) -> list[Mapping[str, Any]]:
    """Its layers: one that names a `preset` is laid over that."""
    own = read_yaml(FOLDER / "presets" / f"{name}.yaml")
    return [*(_preset(own["preset"]) if "preset" in own else []), own]


def _merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = _laid_over(merged, layer, Settings, "", set())
    return merged


def _laid_over(before: Any, value: Any, cls: Any, key: str, seen: set[str]) -> Any:
    """`a.b: 1` means `a: {b: 1}`, and an empty section sets nothing. `seen` has a layer's keys."""
    if cls is TaskSettings and isinstance(value, str):  # a file's name alone stands for its section
        value = {"source": value}
    is_section = is_dataclass(cls) or get_origin(cls) is dict
    if not (isinstance(value, Mapping) or (is_section and value is None)):
        if key in seen:
            _raise([f"{key[:-1]} is set twice, in two spellings. Keep one."])
        seen.add(key)
        return _as(cls, value)
    merged = dict(before) if isinstance(before, dict) else {}
    for dotted, inner in (value or {}).items():
        name, *below = str(dotted).split(".") if is_section else [str(dotted)]
        for part in reversed(below):
            inner = {part: inner}
        name, kind = _entry(cls, name, merged)
        merged[name] = _laid_over(merged.get(name), inner, kind, f"{key}{name}.", seen)
    return merged


def _entry(cls: Any, name: str, earlier: Iterable[str]) -> tuple[str, Any]:
    """A key's own spelling, and its type. Those of a task's arguments are the user's."""
    if is_dataclass(cls):
        known = {field.name: field.type for field in fields(cls)}
        # A mark before a key may be meant to indent it, or to comment it out.
        name = known_spelling(name, known) if name[:1].isalpha() else name
        return name, known.get(name, Any)
    kind = get_args(cls)[1] if get_origin(cls) is dict else Any
    return name if kind is Any or name.islower() else known_spelling(name, earlier), kind


def _as(cls: Any, value: Any) -> Any:
    """What the validator would not make of it."""
    if get_origin(cls) is list and value is not None:
        items = value if isinstance(value, list) else as_list(value)
        return [_as(get_args(cls)[0], item) for item in items]
    if cls in (str | None, int | None) and value in (None, "null"):
        return None
    return as_count(value) if cls in _WHOLE else value


def _respelt(section: Mapping[str, Any], whole: Mapping[str, Any]) -> dict[str, Any]:
    """With the names of domains, conditions and objectives in their own spelling."""
    conditions, tasks = (
        list(whole[key]) if isinstance(whole[key], dict) else [] for key in ("definitions", "tasks")
    )
    names = {"domain": [*ENVS, *tasks], "objective": list(OBJECTIVES), "like": conditions}
    names |= {"domains": names["domain"], "conditions": conditions}
    respelt: dict[str, Any] = {}
    for key, value in section.items():
        if isinstance(value, dict):
            respelt[key] = _respelt(value, whole)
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
    """Unknown keys, and what pydantic would take for a number: True for 1, and 2.000 for 2."""
    if is_dataclass(cls) and isinstance(value, dict):
        known = {field.name: field.type for field in fields(cls)}
        for name, inner in value.items():
            if name in known:
                yield from _misshapen(known[name], inner, f"{key}{name}.")
            else:
                section, _, last = (meant := _nearest_key(key, name, known)).rpartition(".")
                form = f" Write it as {section}={{{last}: ...}}." if section and not key else ""
                yield f"Unknown key {key + name!r}. Did you mean '{meant}'?{form}"
    elif get_origin(cls) is dict and isinstance(value, dict):
        for name, inner in value.items():
            yield from _misshapen(get_args(cls)[1], inner, f"{key}{name}.")
    elif get_origin(cls) is list and isinstance(value, list):
        for item in value:
            yield from _misshapen(get_args(cls)[0], item, key)
    elif cls in (*_WHOLE, float) and isinstance(value, bool):
        yield f"{key[:-1]} must be a number, not {value}."
    elif cls in _WHOLE and re.fullmatch(r"[1-9]\d{0,2}\.000", str(value)):
        yield f"{key[:-1]} is {value}, where the point may mark thousands. Write it with no point."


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
    if error["input"] is None:
        return f"{key} has no value. Give it one, or remove its line."
    if error["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", error["ctx"]["expected"])
        return next(unknown_names(key, [str(error["input"])], choices))
    if error["type"] == "less_than_equal":
        return f"{key} cannot be {error['input']}: the limit is {error['ctx']['le']:,}."
    if error["type"] == "dataclass_type":
        return f"{key} is a section: write {key}: {{key: value}}, not {error['input']!r}."
    return f"{key} cannot be {error['input']!r}. {error['msg']}."
