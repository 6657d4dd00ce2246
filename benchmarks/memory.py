"""Peak resident memory of GridWorld's response build and of a laptop training job."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.stages import Stages
from benchmarks.timing import Figures
from qpwm.storage.arrays import load, provenance, save
from qpwm.study.config.loading import load_settings
from qpwm.tasks.distributions import Categoricals


def run() -> Figures:
    """Measure the peak memory of response builds at two sizes, and of one training job."""
    with TemporaryDirectory() as folder:
        stages = Stages(Path(folder), "gridworld", load_settings({"preset": "laptop"}))
        stages.posteriors()
        beliefs = load(stages.store("posteriors"), Categoricals)
        tenfold = beliefs.take(np.tile(np.arange(len(beliefs)), 10))
        save(stages.store("large"), tenfold, provenance(stages.store("posteriors")))
        for name, size in {"large": len(tenfold), "posteriors": len(beliefs)}.items():
            yield f"response build of {size:,}: MiB", stages.responses(name, threads=2).mib
        yield "laptop md training job: MiB", stages.train("md").mib
