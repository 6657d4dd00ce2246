from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

from typer import Argument

from qpwm.cli import script
from qpwm.errors import QpwmError, nearest
from qpwm.reporting import SENSITIVITY_REPORTS, TERMINAL_REPORTS
from qpwm.store.reports import load_results, save_report


def main(
    name: Annotated[str, Argument(help="table_main, figure_curves, ...")],
    out: Annotated[Path, Argument(help="One output; the other formats go beside it.")],
    preset: str,
    replicates: Annotated[int, Argument(min=1, help="Of the bootstrap.")],
    inputs: Annotated[list[Path], Argument(help="Files of the runs and of the yardsticks.")],
) -> None:
    """Make one table or figure from evaluated runs."""
    reports = TERMINAL_REPORTS | SENSITIVITY_REPORTS
    if name not in reports:
        raise QpwmError(f"There is no '{name}'. {nearest(name, reports)}")
    runs = [path.parent for path in inputs if path.name == "episodes.parquet"]
    yardsticks = [path for path in inputs if path.name == "yardsticks.parquet"]
    save_report(
        out, resolve_name(reports[name])(load_results(runs, yardsticks, preset, replicates))
    )


if __name__ == "__main__":
    script(main)
