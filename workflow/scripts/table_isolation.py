from pathlib import Path

from qpwm.analysis.isolation import audit
from qpwm.cli import script
from qpwm.reporting.isolation import isolation_table
from qpwm.store.arrays import provenance
from qpwm.store.reports import load_stored, save_report


def main(out: Path, preset: str, data: list[Path]) -> None:
    """Search each domain's DATA folder for held-out values, and fail if there are any."""
    audits = {folder.name: audit(load_stored(folder)) for folder in data}
    seed = provenance(data[0] / "origins.zarr")["data_seed"]
    save_report(out, isolation_table(audits, preset, seed), {"preset": preset, "data_seed": seed})


if __name__ == "__main__":
    script(main)
