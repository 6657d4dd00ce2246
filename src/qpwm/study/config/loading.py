"""Lay a preset and a user's settings over the defaults, and check the result."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import TypeAdapter, ValidationError

from qpwm.envs import ENVS
from qpwm.parsing import known_spelling, read_yaml
from qpwm.study.agent.objectives import OBJECTIVES
from qpwm.study.config.definitions import completed, name_clashes
from qpwm.study.config.layers import merge_layers
from qpwm.study.config.settings import SECTIONS, Settings
from qpwm.study.config.validation import conflicts, refuse, unknown_names

_T = TypeVar("_T")
_PACKAGED = Path(__file__).parents[2] / "_workflow"  # in a wheel
ROOT = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[4]  # where the Snakefile is
FOLDER, TEMPLATES = ROOT / "config", ROOT / "workflow/report"
PUBLISHED = FOLDER / "published.csv"  # the paper's figures
PRESETS = sorted(path.stem for path in (FOLDER / "presets").glob("*.yaml"))


def load_settings(*overrides: Mapping[str, Any]) -> Settings:
    """Return the checked settings of a run: config.yaml, then the preset, then each override.

    Raises a QpwmError that names each bad key and its fix.
    """
    defaults = read_yaml(FOLDER / "config.yaml")
    defaults["definitions"] = read_yaml(FOLDER / "conditions.yaml")
    # Under the user's settings alone, the built-in conditions' names say how to spell theirs.
    names = {"preset": defaults["preset"], "definitions": dict.fromkeys(defaults["definitions"])}
    with _explaining_errors():
        users = merge_layers(names, *overrides)
        preset = known_spelling(users["preset"], PRESETS)
        refuse(unknown_names("preset", [str(preset or "")], PRESETS))
        values = merge_layers(defaults, *_preset_layers(preset), *overrides, {"preset": preset})
        if values["results"] in (None, "null"):
            values["results"] = f"results/{preset}"
        _respell_names(users)
        _respell_names(values)

        stated = values["definitions"]
        unswept = values["selection"]["defaults"] | values["selection"]["published"]
        values["definitions"] = {name: completed(name, stated, unswept) for name in stated}
        settings = TypeAdapter(Settings).validate_python(values)
    refuse([*conflicts(settings), *name_clashes(users["definitions"], stated, unswept)])
    return settings


def restore_settings(stored: Mapping[str, Any]) -> Settings:
    """Rebuild the settings that a run recorded. A key that the record lacks takes its default.

    They were checked for conflicts when the run began, and are not checked again.
    """
    with _explaining_errors():
        values = merge_layers(read_yaml(FOLDER / "config.yaml"), {"results": "results"}, stored)
        built_in = load_settings({"preset": "paper"}).definitions
        values["definitions"] = built_in | values["definitions"]
        return TypeAdapter(Settings).validate_python(values)


def parse_section(cls: type[_T], text: str) -> _T:
    """Parse one section of the settings from the JSON that a stage's script is given."""
    with _explaining_errors():
        return TypeAdapter(cls).validate_json(text)


def _preset_layers(name: str) -> list[Mapping[str, Any]]:
    """Read a preset as a list of layers: one that names another `preset` is laid over that."""
    layer = read_yaml(FOLDER / "presets" / f"{name}.yaml")
    below = _preset_layers(layer["preset"]) if "preset" in layer else []
    return [*below, layer]


def _respell_names(values: dict[str, Any]) -> None:
    """Correct, in place, how merged settings spell domains, conditions and objectives."""
    domains, conditions = [*ENVS, *values.get("tasks", {})], list(values["definitions"])
    valid = {"domain": domains, "domains": domains, "objective": list(OBJECTIVES)}
    valid |= {"like": conditions, "conditions": conditions}
    sections = [values.get(name, {}) for name in SECTIONS]
    for section in (values, *sections, *values["definitions"].values()):
        for key in section.keys() & valid.keys():
            if isinstance(section[key], list):
                section[key] = [known_spelling(name, valid[key]) for name in section[key]]
            else:
                section[key] = known_spelling(section[key], valid[key])


@contextmanager
def _explaining_errors() -> Iterator[None]:
    """Turn pydantic's errors into one QpwmError that names each key and its fix."""
    try:
        yield
    except ValidationError as error:
        refuse(map(_explain, filter(_of_the_type_given, error.errors())))


def _of_the_type_given(error: Any) -> bool:
    """Where a count or a list may be given, pass over the error that it is not the other one."""
    return ("int" if isinstance(error["input"], list) else "list[int]") not in error["loc"][-1:]


def _explain(error: Any) -> str:
    """Put one of pydantic's errors into a sentence that names the key."""
    path = (str(part) for part in error["loc"] if part not in ("int", "list[int]"))
    key = ".".join(path) or "The JSON"
    if error["type"] == "value_error":  # one of `layers`, which words the rest of the sentence
        return f"{key} {error['ctx']['error']}"
    if error["type"] == "extra_forbidden":
        return _explain_unknown_key(*error["loc"])
    if error["type"] == "missing":
        return f"{key} is missing."
    if error["input"] is None:
        return f"{key} has no value. Give it one, or remove its line."
    if error["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", error["ctx"]["expected"])
        return next(unknown_names(key, [str(error["input"])], choices))
    if error["type"] == "less_than_equal":
        return f"{key} cannot be {error['input']}: the limit is {error['ctx']['le']:,}."
    return f"{key} cannot be {error['input']!r}. {error['msg']}."


def _explain_unknown_key(*path: str) -> str:
    """Name an unknown key and suggest another: from its section, unless one elsewhere is closer."""
    *parents, name = path
    types: dict[str, Any] = {field.name: field.type for field in fields(Settings)}
    section = types[parents[0]] if parents else Settings
    if len(parents) > 1:  # an entry of `tasks` or `definitions`
        section = get_args(section)[1]
    siblings = [field.name for field in fields(section)]

    full_keys = {f.name: f"{top}.{f.name}" for top, cls in SECTIONS.items() for f in fields(cls)}
    full_keys |= {top: top for top in types}
    full_keys |= {sibling: ".".join([*parents, sibling]) for sibling in siblings}
    close = get_close_matches(name.lower(), full_keys, n=1, cutoff=0.6)
    meant = full_keys[(close or get_close_matches(name.lower(), siblings, n=1, cutoff=0))[0]]

    message = f"Unknown key {'.'.join(path)!r}. Did you mean '{meant}'?"
    if "." in meant and not parents:
        top, _, last = meant.partition(".")
        message += f" Write it as {top}={{{last}: ...}}."
    return message
