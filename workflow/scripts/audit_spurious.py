from pathlib import Path

import pandas as pd

from qpwm.analysis.oracle import history_values
from qpwm.analysis.spurious import Statistics, select_coordinates, validation
from qpwm.cli import script
from qpwm.errors import QpwmError
from qpwm.simulation.episodes import Histories
from qpwm.simulation.tables import Tables
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import save_audit
from qpwm.store.profiles import load_profiles


def main(data: Path, out: Path) -> None:
    """Select the spurious coordinates on training histories, and check them on held-out ones."""
    if not isinstance(tables := load(data / "task.zarr", Task).simulator, Tables):
        raise QpwmError("Spurious coordinates need an exact oracle. Choose a finite domain.")
    made_by, parts = provenance(data / "train/profiles.zarr"), {}
    for part in ("train", "heldout"):
        profiles = load_profiles(data / part / "profiles.zarr")
        values = history_values(tables, load(data / part / "histories.zarr", Histories)).values
        parts[part] = Statistics(profiles, made_by["data_seed"], part), values
    chosen, (statistics, values) = select_coordinates(*parts["train"]), parts["heldout"]
    found = validation(statistics[chosen.which], statistics.tags, values)
    row = {"domain": made_by["domain"], "spurious_qualified": chosen.qualified, **found}
    save_audit(out, pd.DataFrame([row]), made_by, [])


if __name__ == "__main__":
    script(main)
