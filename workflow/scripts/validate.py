from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from typer import Option

from qpwm.cli import DeviceOption, script
from qpwm.storage.arrays import load
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.planning.evaluation import VALIDATION, evaluate_model, split_of
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.storage.checkpoints import discard_checkpoint
from qpwm.study.storage.frames import run_columns, save_frame
from qpwm.study.storage.runs import load_models, load_snapshots
from qpwm.tasks.task import Splits


def main(
    splits: Path,
    run: Path,
    planner: str,
    episodes: int,
    device_name: DeviceOption = "auto",
    threads: int = 1,
    by: Annotated[
        Literal["final", "area"], Option(help="Play the final model, or every snapshot.")
    ] = "final",
) -> None:
    """Play validation episodes with a sweep's RUN, to select by. PLANNER is config as JSON."""
    cem, device = parse_section(PlannerSettings, planner), use_device(device_name, threads)
    if by == "area":
        models, trained = load_snapshots(run, str(device))
    else:
        (model,), (trained,) = load_models([run], str(device))
        models = {trained["training"]["updates"]: model}
    split, played = split_of(load(splits, Splits), VALIDATION), []
    for update, model in models.items():
        plan = Planner(model, cem, trained["training"]["discount"])
        columns = evaluate_model(split, plan, trained["seed"], VALIDATION, episodes)
        played.append(pd.DataFrame({"split": VALIDATION, "update": update, **columns}))
    made_by = {**trained, "planner": asdict(cem), "episodes": episodes, "device": device.type}
    made_by["selected_by"] = by
    save_frame(run / "episodes.parquet", run_columns(pd.concat(played), made_by), made_by)
    discard_checkpoint(run)


if __name__ == "__main__":
    script(main)
