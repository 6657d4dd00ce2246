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


def main(
    data: Path, out: Path, settings: str, planner: str, responses: str, seed: int, run: Path
) -> None:
    """Pair test distances with gaps in Q*: uniformly, and as the planner of RUN visits.

    SETTINGS, PLANNER and RESPONSES are the config's `calibration` and other sections as JSON.
    """
    section = parse_section(CalibrationSettings, settings)
    cem, build = parse_section(PlannerSettings, planner), parse_section(ResponseSettings, responses)
    made_by = {"calibration": asdict(section), "planner": asdict(cem), "responses": asdict(build)}
    use_device("cpu", threads=1)
    task, key = load(data / "task.zarr", Task), stream(seed, "calibration")
    (model,), (trained,) = load_models([run])

    plan = Planner(model, cem, trained["training"]["discount"])
    policy = model_policy(task.simulator, plan, section.visits, stream(key, "planner"))
    played = play(task.simulator, policy, section.visits, key)
    if isinstance(task.simulator, System):
        values = data / "heldout/values.zarr"
        heldout = load_profiles(data / "heldout/profiles.zarr"), load(values, ActionValues)
        oracle = OracleSettings(**provenance(values)["oracle"])
        found = system_pairs(task, heldout, played, build, oracle, section.pairs, key)
    else:
        found = finite_pairs(task, played, build, section.pairs, key)
    frame = pd.concat(
        pd.DataFrame({"sample": name, **columns})
        for name, columns in zip(("uniform", "tr-visitation"), found, strict=True)
    )
    save_audit(out, run_columns(frame, trained), {"data_seed": seed, **made_by}, [trained])


if __name__ == "__main__":
    script(main)
