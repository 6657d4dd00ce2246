from pathlib import Path
from typing import Annotated

from typer import Argument

from qpwm.cli import script
from qpwm.study.reports.making import make_report


def main(
    target: Annotated[str, Argument(help="table_main, figure_curves, ...")],
    out: Annotated[Path, Argument(help="One output; the other formats go beside it.")],
    preset: str,
    replicates: Annotated[int, Argument(min=1, help="Of the bootstrap.")],
    inputs: Annotated[list[Path], Argument(help="Files of runs, audits, data or other tables.")],
) -> None:
    """Make one table or figure."""
    make_report(target, inputs, out, preset, replicates)


if __name__ == "__main__":
    script(main)
