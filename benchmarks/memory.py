"""Peak resident memory of the workflow's own scripts."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import Figures, stage_peak_mib
from qpwm.config import load_settings
from qpwm.simulation.tables import Categoricals
from qpwm.store.arrays import load, provenance, save
from qpwm.study.layout import TERMINAL, as_json, recipe


def run() -> Figures:
    settings = load_settings({"preset": "laptop"})
    with TemporaryDirectory() as folder:
        data = Path(folder)
        task, large = data / "task.zarr", data / "large.zarr"
        replay, histories, posteriors, profiles, pairs = (
            data / "train" / f"{name}.zarr"
            for name in ("replay", "histories", "posteriors", "profiles", "pairs")
        )
        stage_peak_mib("compile", "gridworld", task, data / "worlds.zarr")
        stage_peak_mib("replay", task, replay, "train", 0, as_json(settings.replay))
        stage_peak_mib("histories", task, histories, data / "h", 0, as_json(settings.histories))
        stage_peak_mib("posteriors", task, histories, posteriors)
        beliefs = load(posteriors, Categoricals)
        tenfold = Categoricals(*(np.tile(part, (10, 1)) for part in vars(beliefs).values()))
        save(large, tenfold, provenance(posteriors))

        for path, size in {large: len(tenfold), posteriors: len(beliefs)}.items():
            arguments = task, path, profiles, "train", as_json(settings.responses), "--threads", 2
            yield f"response build of {size:,}: MiB", stage_peak_mib("responses", *arguments)

        stage_peak_mib("pairs", profiles, pairs, "train", settings.pairs.groups)
        largest = as_json(recipe(settings, TERMINAL, "md"))
        peak = stage_peak_mib("train", data, "md", largest, data / "0", "--device", "cpu")
        yield "laptop md training job: MiB", peak
