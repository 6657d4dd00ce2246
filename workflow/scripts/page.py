from pathlib import Path

from qpwm.cli import script
from qpwm.study.workflow.page import make_page, recorded_settings


def main(out: Path, inputs: list[Path]) -> None:
    """Make report/index.html from these tables, figures and GIFs of the same results folder."""
    make_page(out.parents[1], recorded_settings(out.parents[1]), inputs)


if __name__ == "__main__":
    script(main)
