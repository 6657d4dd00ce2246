from dataclasses import asdict
from pathlib import Path
from typing import Literal

import pandas as pd

from qpwm.cli import script
from qpwm.config.loading import parse_section
from qpwm.config.settings import PlannerSettings
from qpwm.io.arrays import load
from qpwm.io.checkpoints import discard_checkpoint
from qpwm.io.frames import run_columns, save_frame
from qpwm.io.runs import load_models
from qpwm.models.devices import use_device
from qpwm.planning.evaluation import VALIDATION, evaluate_model, split_of
from qpwm.planning.planner import Planner
from qpwm.tasks.task import Splits


def main(
    worlds: Path,
    run: Path,
    planner: str,
    episodes: int,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int = 1,
) -> None:
    """Play validation episodes with the final model of a sweep's RUN. PLANNER is config as JSON."""
    cem, on = parse_section(PlannerSettings, planner), use_device(device, threads)
    (model,), (trained,) = load_models([run], str(on))
    plan = Planner(model, cem, trained["training"]["discount"])
    split = split_of(load(worlds, Splits), VALIDATION)
    columns = evaluate_model(split, plan, trained["seed"], VALIDATION, episodes)
    frame = pd.DataFrame({"split": VALIDATION, "update": trained["training"]["updates"], **columns})
    made_by = {**trained, "planner": asdict(cem), "episodes": episodes, "device": on.type}
    save_frame(run / "episodes.parquet", run_columns(frame, made_by), made_by)
    discard_checkpoint(run)


if __name__ == "__main__":
    script(main)
