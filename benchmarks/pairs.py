"""CartPole's pairs job, a short qp job and one batch's distances, at 1 and 10 times the size."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.stages import Stages, _run
from benchmarks.timing import Figures, side_by_side
from qpwm.kernels.levels import level_distances
from qpwm.storage.arrays import load, provenance, save
from qpwm.storage.profiles import load_profiles, profile_writer
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import TrainingConfig, as_json
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories

UPDATES = 24


def run(size: int = 10_000, times: int = 10) -> Figures:
    """Measure the pairs job and a short training on `size` histories, and on `times` as many.

    The larger set repeats the smaller, whose rollouts are the slow part. No job can tell.
    """
    settings = load_settings(
        {
            "preset": "laptop",
            "histories.train": size,
            "replay.fraction": 0.1,
            "training.updates": UPDATES,
        }
    )
    config = as_json(TrainingConfig(settings.definitions["qp"], settings.model, settings.training))
    with TemporaryDirectory() as folder:
        stages = Stages(Path(folder), "cartpole", settings)
        stages.posteriors()
        stages.responses(threads=2)
        for n in (size, times * size):
            if n > size:
                _repeat(stages, times)
            stores = stages.store("profiles"), stages.store("pairs")
            pairs = _run("pairs", *stores, "train", settings.pairs.groups)
            runs = [stages.folder / str(n) / str(seed) for seed in range(settings.compute.stack)]
            training = _run("train", stages.folder, "qp", config, *runs, "--device", "cpu")
            for name, usage in {"pairs job": pairs, f"qp, {UPDATES} updates": training}.items():
                yield f"{n:,} histories, {name}: s", usage.seconds
                yield f"{n:,} histories, {name}: MiB", usage.mib
            yield from _batch(stores[0], settings.training.auxiliary_batch)


def _batch(store: Path, count: int) -> Figures:
    """Time the test distances of one batch, by our kernel and by SciPy."""
    profiles, rng = load_profiles(store), np.random.default_rng(0)
    levels, n = profiles.levels(), len(profiles)
    fast, plain = side_by_side(
        lambda: level_distances(*levels, rng.integers(n, size=count), 0),
        lambda: profiles.distances(rng.integers(n, size=count)),
        budget=2,
    )
    yield f"{n:,} histories, their profiles: MiB", profiles.responses.nbytes / 2**20
    yield f"{n:,} histories, distances of {count}: ms", 1000 * fast
    yield f"{n:,} histories, the same by SciPy: ms", 1000 * plain


def _repeat(stages: Stages, times: int) -> None:
    """Replace the training histories, their posteriors and their profiles with so many copies."""
    path = stages.store("histories")
    histories = load(path, PackedHistories)
    n = len(histories)
    rows = np.tile(np.arange(n), times)
    save(path, histories.prefixes(rows, histories.lengths[rows]), provenance(path))

    path = stages.store("posteriors")
    save(path, load(path, Categoricals).take(rows), provenance(path))

    path, task = stages.store("profiles"), DataFolder(stages.folder).task
    responses, section = load_profiles(path).responses, stages.settings.responses
    with profile_writer(path, len(rows), task, section, provenance(path)) as write:
        for start in range(0, len(rows), n):
            write(slice(start, start + n), responses)
