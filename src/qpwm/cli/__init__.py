"""The qpwm command, and the entry point that the workflow's scripts share."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from qpwm.errors import QpwmError

# Every script imports this before torch, which would spend a third of its start collecting nothing.
gc.set_threshold(100_000)

DeviceOption = Annotated[Literal["auto", "cpu", "cuda"], typer.Option("--device")]


def new_app() -> typer.Typer:
    """Return an empty command-line app with plain help and plain tracebacks."""
    return typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def check_plot(path: Path) -> None:
    """Refuse a --plot path whose suffix names no format that we draw."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise QpwmError(f"--plot must name a .png, .pdf or .svg file, not {path}.")


def run(app: typer.Typer) -> None:
    """Run an app. Bad input ends in its message alone; any other error keeps its traceback."""
    try:
        app()
    except QpwmError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: this needs {error.name}. Install qpwm with its extra: pip install '.[all]'"
        )


def script(main: Callable[..., None]) -> None:
    """Run a function as a command, whose arguments and options are its parameters."""
    gc.freeze()  # or the exit alone spends half a second searching torch's objects for garbage
    app = new_app()
    app.command()(main)
    run(app)
