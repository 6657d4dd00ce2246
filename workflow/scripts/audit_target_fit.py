from pathlib import Path

import pandas as pd

from qpwm.analysis.diagnostics import encode, latent_distances
from qpwm.analysis.distortion import iqd_columns
from qpwm.analysis.target_fit import head_fit, prior_nll, split_half_tv
from qpwm.cli import script
from qpwm.models.devices import use_device
from qpwm.objectives.objective import Supervision
from qpwm.responses.pairing import training_pairs
from qpwm.responses.pairs import HeldoutPairs
from qpwm.settings import ResponseSettings
from qpwm.simulation.episodes import Histories
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import run_columns, save_audit
from qpwm.store.profiles import load_profiles
from qpwm.store.runs import load_head, load_models


def main(data: Path, out: Path, runs: list[Path]) -> None:
    """Measure how well the auxiliary heads of RUNS fit their targets on held-out histories."""
    use_device("cpu", threads=1)
    task, made_by = load(data / "task.zarr", Task), provenance(data / "heldout/pairs.zarr")
    histories = load(data / "heldout/histories.zarr", Histories)
    posteriors = load(data / "heldout/posteriors.zarr", Categoricals)
    profiles = load_profiles(data / "heldout/profiles.zarr")
    pairs = load(data / "heldout/pairs.zarr", HeldoutPairs)
    targets = Supervision.of(task, histories, posteriors, profiles, training_pairs(profiles, 1, 0))

    build, key = ResponseSettings(**made_by["responses"]), stream(made_by["data_seed"], "halves")
    references = {
        "split_half_tv": split_half_tv(task, posteriors, build, key),
        "constant_rmse": pairs.distances.std(),
        "prior_nll": prior_nll(task.belief_target.values, targets.beliefs),
    }
    frames, (models, trained) = [], load_models(runs)
    for folder, model, run in zip(runs, models, trained, strict=True):
        latents = encode(model, task.simulator.observations, histories)
        fit = head_fit(load_head(folder, targets), latents, pairs)
        fit |= iqd_columns(latent_distances(latents, pairs), pairs.distances)
        frames.append(run_columns(pd.DataFrame([fit | references]), run))
    save_audit(out, pd.concat(frames), made_by, trained)


if __name__ == "__main__":
    script(main)
