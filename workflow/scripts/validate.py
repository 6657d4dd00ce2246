from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from typer import Option

from qpwm.cli import script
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
    worlds: Path,
    run: Path,
    planner: str,
    episodes: int,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int = 1,
    curve: Annotated[bool, Option(help="Play every snapshot, to select by the area.")] = False,
) -> None:
    """Play validation episodes with the final model of a sweep's RUN. PLANNER is config as JSON."""
    cem, on = parse_section(PlannerSettings, planner), use_device(device, threads)
    if curve:
        models, trained = load_snapshots(run, str(on))
    else:
        (model,), (trained,) = load_models([run], str(on))
        models = {trained["training"]["updates"]: model}
    split, played = split_of(load(worlds, Splits), VALIDATION), []
    for update, model in models.items():
        plan = Planner(model, cem, trained["training"]["discount"])
        columns = evaluate_model(split, plan, trained["seed"], VALIDATION, episodes)
        played.append(pd.DataFrame({"split": VALIDATION, "update": update, **columns}))
    made_by = {**trained, "planner": asdict(cem), "episodes": episodes, "device": on.type}
    made_by["selected_by"] = "area" if curve else "final"
    save_frame(run / "episodes.parquet", run_columns(pd.concat(played), made_by), made_by)
    discard_checkpoint(run)


if __name__ == "__main__":
    script(main)
