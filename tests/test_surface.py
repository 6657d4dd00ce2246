"""Programs written against a release keep working. `stored/surface.json` is what they may use.

`python -m tests.test_surface` adds today's surface to that file; add a returned object's documented
attributes by hand. Nothing is ever taken out of it.
"""

import inspect
import json
import runpy
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import pytest
from typer.main import get_command

import qpwm
from qpwm.cli import new_app
from qpwm.cli.main import app
from qpwm.config.loading import PRESETS, load_settings
from tests.running import ROOT, snakemake

PINNED = ROOT / "tests/stored/surface.json"
REQUIRED = "required"
TIGER = ROOT / "examples/task/tiger.pomdp"


def parameters(function):
    """[name, default, whether it may be given by position] each."""
    return [
        [one.name, REQUIRED if one.default is one.empty else repr(one.default), one.kind < 3]
        for one in inspect.signature(function).parameters.values()
        if one.name != "self" and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]


def functions():
    found = {}
    for module in (qpwm, qpwm.xq):
        for name in set(module.__all__) - {"xq", "QpwmError"}:
            found[f"{module.__name__}.{name}"] = parameters(public := getattr(module, name))
            for method, own in vars(public).items() if inspect.isclass(public) else ():
                if inspect.isfunction(own) and not method.startswith("_"):
                    found[f"{module.__name__}.{name}.{method}"] = parameters(own)
    return found


def commands():
    def of(name, command):
        yield (
            name,
            [
                [
                    "/".join(one.opts + one.secondary_opts),
                    REQUIRED if one.required else str(one.default),
                    one.param_type_name == "argument",
                ]
                for one in command.params
            ],
        )
        for word, inner in getattr(command, "commands", {}).items():
            yield from of(f"{name} {word}", inner)

    found = dict(of("qpwm", get_command(app)))
    for path in (ROOT / "workflow/scripts").glob("*.py"):
        (own := new_app()).command()(runpy.run_path(path)["main"])
        found |= of(path.name, get_command(own))
    return found


def returned():
    """The attributes of what the functions return, by the annotation of each."""
    found = {}
    for module in (qpwm, qpwm.xq):
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                cls = inspect.signature(function).return_annotation
                if getattr(cls, "__module__", "").startswith("qpwm"):
                    names = [
                        *dir(cls),
                        *(f.name for f in (fields(cls) if is_dataclass(cls) else ())),
                    ]
                    found[name] = [one for one in names if not one.startswith("_")]
    return [f"{function}().{one}" for function, names in found.items() for one in names]


def keys(values, prefix=""):
    for key, value in values.items():
        yield from keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def names(folder):
    settings = load_settings({"tasks": {"mine": str(TIGER)}})
    rules = snakemake(folder, "--list-rules", config=["shards=2"]).splitlines()
    return [
        *(f"key {key}" for key in keys(asdict(settings))),
        *(f"preset {name}" for name in PRESETS),
        *(f"environment {name}" for name in gymnasium.registry if name.startswith("qpwm/")),
        *(f"rule {line}" for line in rules if line.isidentifier()),
    ]


def breaks(pinned, now):
    """Why a call that fitted the pinned parameters might not fit today's."""
    by_position = [[one[0] for one in own if one[2]] for own in (pinned, now)]
    before, today = ({name: default for name, default, _ in own} for own in (pinned, now))
    return [
        *["the order changed"] * (by_position[0] != by_position[1][: len(by_position[0])]),
        *(f"{name} is gone" for name in before.keys() - today),
        *(f"{name} is new" for name in today.keys() - before if today[name] == REQUIRED),
        *(
            f"{name} has another default"
            for name in before.keys() & today
            if before[name] not in (REQUIRED, today[name])
        ),
    ]


def test_every_released_call_still_fits():
    now = functions() | commands()
    found = {
        name: breaks(pinned, now[name]) if name in now else ["it is gone"]
        for name, pinned in json.loads(PINNED.read_text())["calls"].items()
    }
    assert {name: why for name, why in found.items() if why} == {} and len(found) > 60


def test_every_released_attribute_key_and_target_is_still_there(tmp_path):
    assert set(json.loads(PINNED.read_text())["names"]) - {*names(tmp_path), *returned()} == set()


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        (lambda a, b=1, c=2: None, True),
        (lambda a=0, b=1: None, True),
        (lambda b=1, a=0: None, False),
        (lambda a, b=2: None, False),
        (lambda a, *, b=1: None, False),
        (lambda a, b=1, *, c: None, False),
        (lambda a: None, False),
    ],
)
def test_a_break_would_be_noticed(now, fits):
    assert (not breaks(parameters(lambda a, b=1: None), parameters(now))) == fits


if __name__ == "__main__":
    old = json.loads(PINNED.read_text()) if PINNED.exists() else {"calls": {}, "names": []}
    with TemporaryDirectory() as scratch:
        listed = sorted({*names(Path(scratch)), *old["names"]})
    calls = sorted((functions() | commands() | old["calls"]).items())
    lines = [",\n".join(f"{json.dumps(name)}: {json.dumps(own)}" for name, own in calls)]
    lines.append(json.dumps(listed, indent=0))
    PINNED.write_text('{{"calls": {{\n{}\n}}, "names": {}}}\n'.format(*lines))
