from dataclasses import asdict
from pathlib import Path

import pandas as pd

from qpwm.analysis.calibration_pairs import finite_pairs, system_pairs
from qpwm.analysis.oracle import ActionValues
from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.models.devices import use_device
from qpwm.planning.evaluation import model_policy
from qpwm.planning.planner import Planner
from qpwm.settings import CalibrationSettings, OracleSettings, PlannerSettings, ResponseSettings
from qpwm.simulation.episodes import play
from qpwm.simulation.streams import stream
from qpwm.simulation.systems import System
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import run_columns, save_audit
from qpwm.store.profiles import load_profiles
from qpwm.store.runs import load_models


def main(data: Path, out: Path, settings: str, planner: str, run: Path) -> None:
    """Pair test distances with gaps in Q*: uniformly, and as the planner of RUN visits.

    SETTINGS and PLANNER are the config's `calibration` and `planner` sections as JSON.
    """
    section, cem = (
        parse_section(CalibrationSettings, settings),
        parse_section(PlannerSettings, planner),
    )
    use_device("cpu", threads=1)
    task, ((model,), (trained,)) = load(data / "task.zarr", Task), load_models([run])
    profiles, values = data / "heldout/profiles.zarr", data / "heldout/values.zarr"
    made_by = provenance(profiles, values)
    made_by |= {
        "calibration": asdict(section),
        "planner": asdict(cem),
    }
    build, key = (
        ResponseSettings(**made_by["responses"]),
        stream(made_by["data_seed"], "calibration"),
    )

    plan = Planner(model, cem, trained["training"]["discount"])
    policy = model_policy(task.simulator, plan, section.visits, stream(key, "planner"))
    played = play(task.simulator, policy, section.visits, key)
    if isinstance(task.simulator, System):
        heldout, oracle = (
            (load_profiles(profiles), load(values, ActionValues)),
            OracleSettings(**made_by["oracle"]),
        )
        found = system_pairs(task, heldout, played, build, oracle, section.pairs, key)
    else:
        found = finite_pairs(task, played, build, section.pairs, key)
    frame = pd.concat(
        pd.DataFrame({"sample": name, **columns})
        for name, columns in zip(("uniform", "tr-visitation"), found, strict=True)
    )
    save_audit(out, run_columns(frame, trained), made_by, [trained])


if __name__ == "__main__":
    script(main)
