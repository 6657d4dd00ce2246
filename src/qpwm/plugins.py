"""Code in a user's own file, named as `file.py:Name`."""

import ast
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from inspect import Parameter, signature
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from qpwm.errors import QpwmError, nearest


def is_code(source: str) -> bool:
    return bool(re.search(r"\.py(:\w*)?$", source))


def is_id(source: str) -> bool:
    """Whether it can only be a Gymnasium id, such as CartPole-v1 or my_package:Mine-v0."""
    plain = re.fullmatch(r"([\w.]+:)?(\w+/)?[\w-]+([\w.-]*-v\d+)?( #\d+)?|<lambda> #\d+", source)
    return bool(plain) and not is_code(source) and not Path(source).is_file()


def is_pomdp(source: str) -> bool:
    return not is_code(source) and not is_id(source)


def file_of(source: str) -> Path:
    """Of `file.py:Name`, or of any other file."""
    return Path(re.sub(r"(?<=\.py):\w*$", "", source)).expanduser()


def check_source(source: str) -> None:
    """All that can be checked without running the file."""
    file = file_of(source)
    if not file.is_file():
        raise QpwmError(f"There is no file {file}. Paths start from {Path.cwd()}.")
    if is_code(source) and not re.search(r":\w+$", source):
        raise QpwmError(f"Say what to take from {file}, as in {file}:Name.")


def checksum(source: str) -> int:
    return crc32(b"".join(file.read_bytes() for file in files_of(source)))


def files_of(source: str) -> list[Path]:
    """Its file, and for code all beside it that it imports, however indirectly. An id has none."""
    files = [] if is_id(source) else [file_of(source)]
    for file in files if is_code(source) else ():  # the list grows as the search goes
        for name in _imports(file):
            for folder in (files[0].parent, file.parent):
                for path in (folder / f"{name}.py", folder / name / "__init__.py"):
                    if path.is_file() and not any(map(path.samefile, files)):
                        files.append(path)
    return files


def _imports(file: Path) -> Iterator[str]:
    """Every module that a statement may name, as a path without its suffix."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # running it will say what is wrong
        return
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        above = [".."] * (getattr(node, "level", 0) - 1) + (
            getattr(node, "module", "") or ""
        ).split(".")
        for alias in node.names:
            parts = [*filter(None, above), *alias.name.split(".")]
            yield from ("/".join(parts[: n + 1]) for n in range(len(parts)))


def load_object(source: str) -> Any:
    check_source(source)
    module, name = _module(file_of(source).resolve(), checksum(source)), source.rpartition(":")[2]
    if not hasattr(module, name):
        names = [one for one in vars(module) if not one.startswith("_")]
        advice = nearest(name, names) if names else "It is empty."
        raise QpwmError(f"{file_of(source)} defines no '{name}'. {advice}")
    return getattr(module, name)


@cache
def _module(file: Path, edition: int) -> ModuleType:
    """Under a name that hides no other module, and able to import the files beside it."""
    spec = spec_from_file_location(f"_custom_{file.stem}_{crc32(bytes(file))}", file)
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    sys.path.append(str(file.parent))
    try:
        spec.loader.exec_module(module)
    except ModuleNotFoundError as error:
        raise QpwmError(f"{file} imports {error.name}, which is not installed here.") from None
    return module


def asked_for(source: str, call: Callable[..., Any], offered: Any) -> list[str]:
    """Those of its parameters that we can fill. Any other must have a default."""
    parameters = signature(call).parameters
    for name, one in parameters.items():
        named = one.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if named and name not in offered and one.default is Parameter.empty:
            raise QpwmError(f"{source} asks for '{name}'. {nearest(name, offered)}")
    return [name for name in parameters if name in offered]
