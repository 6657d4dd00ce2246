from pathlib import Path

import pandas as pd

from qpwm.analysis.families_audit import family_misses
from qpwm.cli import script
from qpwm.simulation.streams import stream
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import save_audit


def main(data: Path, out: Path, seed: int) -> None:
    """Score selected and random families of tests on held-out pairs of beliefs."""
    made_by = provenance(data / "task.zarr") | {"data_seed": seed}
    rows = family_misses(load(data / "task.zarr", Task), stream(seed, "families"))
    save_audit(out, pd.DataFrame(rows).assign(domain=made_by["domain"]), made_by, [])


if __name__ == "__main__":
    script(main)
