from pathlib import Path

import pandas as pd

from qpwm.analysis.distortion import chance_iqd
from qpwm.analysis.reliability import replication, smacof_stress
from qpwm.cli import script
from qpwm.domains import DOMAINS
from qpwm.responses.pairs import HeldoutPairs
from qpwm.settings import ResponseSettings
from qpwm.simulation.episodes import FrameCodes, Histories
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import save_audit
from qpwm.store.profiles import load_profiles


def main(data: Path, out: Path, particles: int, dimensions: int, restarts: int) -> None:
    """Estimate the held-out test metric again from fresh particles, and embed it with SMACOF."""
    made_by = provenance(data / "heldout/pairs.zarr")
    inference, key = (
        DOMAINS[made_by["domain"]].inference,
        stream(made_by["data_seed"], "reliability"),
    )
    pairs = load(data / "heldout/pairs.zarr", HeldoutPairs)
    r, kl = replication(
        load(data / "task.zarr", Task),
        load(data / "heldout/histories.zarr", Histories),
        (load(data / "heldout/posteriors.zarr", Categoricals), pairs),
        load(data / "codes.zarr", FrameCodes).codes if inference == "vae" else None,
        particles,
        ResponseSettings(**made_by["responses"]),
        key,
    )
    exact = inference == "exact"
    found = {"particle_vs_exact_r": r, "particle_vs_exact_kl": kl} if exact else {"split_half_r": r}
    profiles = load_profiles(data / "heldout/profiles.zarr")
    found["smacof_stress"] = smacof_stress(profiles, pairs, dimensions, restarts, key)
    found["iqd_chance"] = chance_iqd(pairs.distances)
    sizes = {"particles": particles, "dimensions": dimensions, "restarts": restarts}
    frame = pd.DataFrame([{"domain": made_by["domain"], **found}])
    save_audit(out, frame, made_by | {"reliability": sizes}, [])


if __name__ == "__main__":
    script(main)
