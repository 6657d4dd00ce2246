from pathlib import Path

import pandas as pd
import torch
from scipy.spatial.distance import squareform

from qpwm.analysis.calibration import high_range_rows
from qpwm.analysis.diagnostics import encode
from qpwm.analysis.distortion import iqd_columns
from qpwm.analysis.oracle import ActionValues
from qpwm.cli import script
from qpwm.models.devices import use_device
from qpwm.simulation.episodes import Histories
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import run_columns, save_audit
from qpwm.store.profiles import load_profiles
from qpwm.store.runs import load_models


def main(data: Path, out: Path, runs: list[Path]) -> None:
    """Measure the IQD of RUNS on all pairs of the held-out histories where actions matter most."""
    use_device("cpu", threads=1)
    profiles, values = data / "heldout/profiles.zarr", data / "heldout/values.zarr"
    bank = load(data / "task.zarr", Task).simulator.observations
    histories = load(data / "heldout/histories.zarr", Histories)
    rows = high_range_rows(load(values, ActionValues).values)
    chosen = histories.prefixes(rows, histories.lengths[rows])
    distances = squareform(load_profiles(profiles).distances(rows))
    frames, (models, trained) = [], load_models(runs)
    for model, run in zip(models, trained, strict=True):
        found = iqd_columns(torch.pdist(encode(model, bank, chosen).double()), distances)
        frames.append(run_columns(pd.DataFrame([found | {"histories": len(rows)}]), run))
    save_audit(out, pd.concat(frames), provenance(profiles, values), trained)


if __name__ == "__main__":
    script(main)
