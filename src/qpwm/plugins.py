"""Tell what a user's `source` names, and load code that is named as `file.py:Name`.

A source is such code, a Gymnasium id, or a .pomdp file.
"""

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
    """Say whether a source names Python code, as `file.py:Name` or `file.py`."""
    return bool(re.search(r"\.py(:\w*)?$", source))


def is_id(source: str) -> bool:
    """Say whether a source can only be a Gymnasium id, such as CartPole-v1 or my_pkg:Mine-v0."""
    plain = re.fullmatch(r"([\w.]+:)?(\w+/)?[\w-]+([\w.-]*-v\d+)?( #\d+)?|<lambda> #\d+", source)
    return bool(plain) and not is_code(source) and not Path(source).is_file()


def is_pomdp(source: str) -> bool:
    """Say whether a source is taken for a .pomdp file: it is neither code nor a Gymnasium id."""
    return not is_code(source) and not is_id(source)


def file_of(source: str) -> Path:
    """Return the path of the file that a source names, without any `:Name`."""
    return Path(re.sub(r"(?<=\.py):\w*$", "", source)).expanduser()


def check_source(source: str) -> None:
    """Raise QpwmError if a source's file is missing, or if code lacks its `:Name`."""
    file = file_of(source)
    if not file.is_file():
        raise QpwmError(f"There is no file {file}. Paths start from {Path.cwd()}.")
    if is_code(source) and not re.search(r":\w+$", source):
        raise QpwmError(f"Say what to take from {file}, as in {file}:Name.")


def checksum(source: str) -> int:
    """Hash the contents of a source's files, so that an edit to any of them is noticed."""
    return crc32(b"".join(file.read_bytes() for file in files_of(source)))


def files_of(source: str) -> list[Path]:
    """List the files that a source depends on. A Gymnasium id has none.

    For code, they are its file and all beside it that it imports, however indirectly.
    """
    if not is_code(source):
        return [] if is_id(source) else [file_of(source)]
    files = [file_of(source)]
    for file in files:  # the list grows as the search goes
        for name in _imported_paths(file):
            for folder in (files[0].parent, file.parent):
                for path in (folder / f"{name}.py", folder / name / "__init__.py"):
                    if path.is_file() and not any(map(path.samefile, files)):
                        files.append(path)
    return files


def _imported_paths(file: Path) -> Iterator[str]:
    """Yield each module that a file's imports may name, as a relative path with no suffix."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # running it will say what is wrong
        return
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        package = []
        if isinstance(node, ast.ImportFrom):
            package = [".."] * (node.level - 1) + (node.module.split(".") if node.module else [])
        for alias in node.names:
            parts = [*package, *alias.name.split(".")]
            yield from ("/".join(parts[: n + 1]) for n in range(len(parts)))


def load_object(source: str) -> Any:
    """Run the file of `file.py:Name`, and return what it defines under that name."""
    check_source(source)
    module = _import_file(file_of(source).resolve(), checksum(source))
    name = source.rpartition(":")[2]
    if not hasattr(module, name):
        names = [defined for defined in vars(module) if not defined.startswith("_")]
        advice = nearest(name, names) if names else "It is empty."
        raise QpwmError(f"{file_of(source)} defines no '{name}'. {advice}")
    return getattr(module, name)


@cache
def _import_file(file: Path, contents_checksum: int) -> ModuleType:
    """Import a user's file, under a name that hides no other module.

    It can import the files beside it. The checksum only keys the cache, so an edited file runs
    again.
    """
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
    """List the parameters of a user's function or class that are among those `offered`.

    Raises QpwmError if it has any other parameter with no default.
    """
    parameters = signature(call).parameters
    for name, parameter in parameters.items():
        named = parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if named and name not in offered and parameter.default is Parameter.empty:
            raise QpwmError(f"{source} asks for '{name}'. {nearest(name, offered)}")
    return [name for name in parameters if name in offered]
