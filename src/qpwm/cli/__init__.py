"""The qpwm command, and the entry point that the workflow's scripts share."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path

import typer

from qpwm.errors import QpwmError

# Every script imports this before torch, which would spend a third of its start collecting nothing.
gc.set_threshold(100_000)


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise QpwmError(f"--plot must name a .png, .pdf or .svg file, not {path}.")


def run(app: typer.Typer) -> None:
    """Bad input ends in its message alone; any other error keeps its traceback."""
    try:
        app()
    except QpwmError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: this needs {error.name}. Install qpwm with its extra: pip install '.[all]'"
        )


def script(main: Callable[..., None]) -> None:
    gc.freeze()  # or the exit alone spends half a second searching torch's objects for garbage
    app = new_app()
    app.command()(main)
    run(app)
