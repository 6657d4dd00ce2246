"""`qpwm diagnose`: load an agent from a file, and print the verdict on its memory."""

import json
import sys
from contextlib import redirect_stdout
from inspect import signature
from pathlib import Path
from typing import Annotated, Any
from zipfile import is_zipfile

from typer import Argument, Option

from qpwm.cli import check_plot
from qpwm.errors import QpwmError
from qpwm.plugins import is_code, load_object


def diagnose(
    agent: Annotated[
        str, Argument(help="A RecurrentPPO's .zip file, file.py:Name, or a trained run's folder.")
    ],
    task: Annotated[str, Argument(help="A Gymnasium id, a built-in name, or file.py:Name.")],
    as_json: Annotated[bool, Option("--json", help="Print all of the report as JSON.")] = False,
    plot: Annotated[Path | None, Option(help="Save the plot: .png, .pdf or .svg.")] = None,
    normalize: Annotated[
        str | None, Option(help="The VecNormalize file of a RecurrentPPO, or none.")
    ] = None,
    steps: Annotated[int | None, Option(min=100, help="Simulator steps to spend.")] = None,
    seed: Annotated[int, Option(min=0, help="Chooses the episodes.")] = 0,
) -> None:
    """Say whether and where an agent's memory fails.

    Loading a Stable-Baselines3 file runs the pickles in it, so load only files that you trust.
    """
    if plot:
        check_plot(plot)
    with redirect_stdout(sys.stderr):  # so that what a user's code prints does not spoil the JSON
        loaded = _loaded(agent)
        if normalize is not None:
            from qpwm.sb3 import Agent

            loaded = Agent(loaded, False if normalize.lower() == "none" else normalize)
        from qpwm.diagnosing.diagnose import diagnose as diagnosed

        report = diagnosed(loaded, task, steps=steps, seed=seed)
    print(json.dumps(report.as_dict(), indent=2) if as_json else report)
    if plot and report.curves:
        report.plot(plot)
    elif plot:
        print(f"{plot} was not written: no choice shows that remembering pays.", file=sys.stderr)


def _loaded(source: str) -> Any:
    """Load the agent that a source names. A class or a function is called to make one."""
    if is_code(source):
        found = load_object(source)
        makes_one = isinstance(found, type) or (callable(found) and not hasattr(found, "step"))
        if not makes_one:
            return found
        try:
            signature(found).bind()
        except TypeError as error:
            raise QpwmError(f"{source} must make an agent from no arguments: {error}.") from None
        return found()
    if (path := Path(source).expanduser()).is_dir():
        from qpwm.study.storage.runs import load_agent

        return load_agent(path)
    if not path.is_file():
        raise QpwmError(f"There is no file {path}. Paths start from {Path.cwd()}.")
    if not is_zipfile(path):
        raise QpwmError(f"{path} is no .zip file of a RecurrentPPO. Name code as file.py:Name.")
    try:
        from sb3_contrib import RecurrentPPO
    except ModuleNotFoundError:
        raise QpwmError(f"To load {path}, run: pip install sb3-contrib") from None
    print(f"Loading {path}, which runs the pickles in it.")
    try:
        return RecurrentPPO.load(path, device="cpu")
    except Exception as error:
        raise QpwmError(f"{path} did not load as a RecurrentPPO: {error!r:.300}") from None
