from pathlib import Path

from qpwm.cli import script
from qpwm.config import FOLDER
from qpwm.reporting.published import published_table
from qpwm.store.reports import load_rows, save_report


def main(out: Path, preset: str, outputs: list[Path]) -> None:
    """Set each published figure beside ours, from the CSV files among OUTPUTS."""
    ours = {path.stem: load_rows(path) for path in outputs if path.suffix == ".csv"}
    save_report(
        out, published_table(load_rows(FOLDER / "published.csv"), ours, preset), {"preset": preset}
    )


if __name__ == "__main__":
    script(main)
