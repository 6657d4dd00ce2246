from pathlib import Path

from qpwm.cli import script
from qpwm.study.reports.compute import compute_table
from qpwm.study.reports.files import save_report
from qpwm.study.storage.costs import load_costs


def main(out: Path, preset: str) -> None:
    """Add up the benchmark files of the results folder that OUT is in."""
    save_report(
        out, compute_table(load_costs(out.absolute().parents[1]), preset), {"preset": preset}
    )


if __name__ == "__main__":
    script(main)
