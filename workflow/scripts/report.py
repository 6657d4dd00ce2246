from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

from typer import Argument

from qpwm.cli import script
from qpwm.errors import QpwmError, nearest
from qpwm.store.reports import load_results, save_report
from qpwm.study.targets import REPORTS


def main(
    name: Annotated[str, Argument(help="table_main, figure_curves, ...")],
    out: Annotated[Path, Argument(help="One output; the other formats go beside it.")],
    preset: str,
    replicates: Annotated[int, Argument(min=1, help="Of the bootstrap.")],
    inputs: Annotated[list[Path], Argument(help="Files of the runs, yardsticks and audits.")],
) -> None:
    """Make one table or figure from evaluated runs and audits."""
    if name not in REPORTS:
        raise QpwmError(f"There is no '{name}'. {nearest(name, REPORTS)}")
    make = resolve_name(f"qpwm.reporting.{REPORTS[name].function}")
    results = load_results(inputs, preset, replicates)
    save_report(out, make(results), results.provenance())


if __name__ == "__main__":
    script(main)
