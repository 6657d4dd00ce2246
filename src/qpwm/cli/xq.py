"""The qpwm xq commands. Each imports what it needs, so that --help answers at once."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from qpwm.cli import check_plot, new_app
from qpwm.errors import QpwmError

if TYPE_CHECKING:
    from qpwm.xq.score import Report

app = new_app()

AsJson = Annotated[bool, Option("--json", help="Print JSON, one line for each case.")]


@app.callback()
def xq() -> None:
    """Score explanation quality: whether predictions follow a mechanism."""


@app.command()
def model(
    source: Annotated[str, Argument(help="FILE.py:NAME, where NAME is a qpwm.xq.Model.")],
    samples: Annotated[int, Option(min=2, help="The sampling budget that is scored.")] = 10_000,
    seed: Annotated[int, Option(min=0)] = 0,
    plot: Annotated[
        Path | None, Option(help="Draw latency against error over budgets: .png, .pdf or .svg.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score an executable model, and show which input or intervention lost each point."""
    from qpwm.plugins import is_code, load_object
    from qpwm.xq.model.executable import Scoring

    if not is_code(source):
        raise QpwmError(f"Name the model as FILE.py:NAME, not {source}. For a memo: qpwm xq memo.")
    if plot:
        check_plot(plot)
    loaded = load_object(source)
    scoring = Scoring(loaded, samples, seed)
    _print_report(scoring.report(), as_json)
    if plot:
        from qpwm.storage.files import writing
        from qpwm.xq.model.plot import budget_figure

        with writing(plot) as scratch:
            budget_figure(scoring.curve(), loaded.tolerance).savefig(scratch, dpi=150)


@app.command()
def memo(
    file: Annotated[Path, Argument(help="A structured memo, in YAML or JSON.")],
    as_json: AsJson = False,
) -> None:
    """Check a structured memo's numbers, with no language model."""
    from qpwm.xq import score_memo

    _print_report(score_memo(file), as_json)


@app.command()
def judge(
    files: Annotated[list[Path], Argument(help="Memos in prose, as text files.")],
    model: Annotated[str, Option(help="The judge: anthropic:NAME, openai:NAME or local:NAME.")],
    base_url: Annotated[str | None, Option(help="[default: the client's own]")] = None,
    forecaster: Annotated[
        str | None, Option(help="The model that wrote the memos. [default: the judge's]")
    ] = None,
    forecaster_base_url: Annotated[str | None, Option(help="If it is on another server.")] = None,
    logs: Annotated[Path, Option(help="The folder for the logs, one a memo.")] = Path("xq-logs"),
    timeout: Annotated[float, Option(help="Seconds for each request.")] = 600.0,
    max_tokens: Annotated[
        int | None, Option(min=1, help="For each reply. [default: 8,192, and then 32,768]")
    ] = None,
    guided: Annotated[
        bool | None, Option(help="Lead a small judge step by step. [default: if it is local]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Have a language model audit memos in prose, with tools. Keys come from the environment."""
    from qpwm.xq import judge_memo

    failed = False
    for file, log in _log_paths(files, logs).items():
        try:
            report = judge_memo(
                file,
                log,
                model=model,
                base_url=base_url,
                forecaster=forecaster,
                forecaster_base_url=forecaster_base_url,
                timeout=timeout,
                max_tokens=max_tokens,
                guided=guided,
            )
        except QpwmError as error:  # the other cases may still succeed
            print(f"Error: {file}: {error}", file=sys.stderr)
            failed = True
        else:
            _print_report(report, as_json, memo=str(file), log=str(log))
    raise Exit(failed)


@app.command()
def replay(
    log: Annotated[Path, Argument(help="A log that qpwm xq judge wrote.")],
    as_json: AsJson = False,
) -> None:
    """Score a judged case again from its log, offline."""
    from qpwm.xq import replay_log

    _print_report(replay_log(log), as_json)


def _log_paths(files: list[Path], folder: Path) -> dict[Path, Path]:
    """Name each memo's log in the folder, and refuse a clash before any case is paid for."""
    owners: dict[str, Path] = {}
    for file in files:
        if (other := owners.setdefault(file.stem, file)) != file:
            raise QpwmError(f"{other} and {file} would share a log. Rename one.")
    return {file: folder / f"{stem}.jsonl" for stem, file in owners.items()}


def _print_report(report: "Report", as_json: bool, **about: str) -> None:
    """Print a report as a table or as a line of JSON, headed by what it is `about`."""
    heading = "".join(f"{name}: {value}\n" for name, value in about.items())
    print(json.dumps(about | report.as_dict()) if as_json else f"{heading}{report}", flush=True)
