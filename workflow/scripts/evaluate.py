from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from tqdm import tqdm
from typer import Argument, Option

from qpwm.cli import DeviceOption, script
from qpwm.metrics.iqd import chance_iqd, iqd
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.models.diagnostics import encode, latent_distances, open_loop_errors
from qpwm.study.agent.planning.evaluation import VALIDATION, evaluate_model, split_of
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.storage.checkpoints import discard_checkpoint
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import run_columns, save_frame
from qpwm.study.storage.runs import load_snapshots, save_settings


def main(
    data: Annotated[Path, Argument(help="A domain's data folder.")],
    run: Annotated[Path, Argument(help="A trained run's folder; the outputs go there too.")],
    planner: Annotated[str, Argument(help="The config's `planner` section as JSON.")],
    episodes: Annotated[int, Argument(min=1, help="Per split and snapshot.")],
    tuning: Annotated[bool, Option(help="Play validation episodes, and no test split.")] = False,
    curves: Annotated[Literal["all", "id"], Option(help="What earlier snapshots play.")] = "all",
    device_name: DeviceOption = "auto",
    threads: int = 1,
    splits: Annotated[str, Option(help="The store of DATA that holds the splits.")] = "worlds",
) -> None:
    """Plan with each of a run's snapshots, and measure its IQD and open-loop error."""
    cem = parse_section(PlannerSettings, planner)
    device = use_device(device_name, threads)
    models, trained = load_snapshots(run, str(device))
    folder = DataFolder(data)
    made_by = {**folder.made_by(splits, "heldout/pairs"), **trained}
    made_by |= {"planner": asdict(cem), "episodes": episodes, "curves": curves}
    made_by["device"] = device.type
    simulator, all_splits = folder.task.simulator, folder.splits(splits)
    bank, validation = simulator.observations, folder.replay("validation")
    histories, pairs = folder.histories("heldout"), folder.heldout_pairs()

    played, diagnostics = [], []
    for update, model in tqdm(models.items(), desc="snapshots"):
        plan = Planner(model, cem, trained["training"]["discount"])
        names = list(all_splits.splits) if curves == "all" or update == max(models) else ["id"]
        for name in [VALIDATION] if tuning else names:
            split = split_of(all_splits, name)
            columns = evaluate_model(split, plan, trained["seed"], name, episodes)
            played.append(pd.DataFrame({"split": name, "update": update, **columns}))
        distances = latent_distances(encode(model, bank, histories), pairs)
        value, scale = iqd(distances, pairs.distances)
        diagnostics.append(
            {"update": update, "iqd": value, "iqd_chance": chance_iqd(pairs.distances)}
            | {"iqd_scale": scale, "latent_scale": distances.mean()}
            | open_loop_errors(model, bank, validation, cem.horizon, simulator.reward_unit)
        )

    for name, frame in {
        "episodes": pd.concat(played),
        "diagnostics": pd.DataFrame(diagnostics),
        "geometry": pd.DataFrame({"latent_distance": distances, "test_distance": pairs.distances}),
    }.items():
        save_frame(run / f"{name}.parquet", run_columns(frame, made_by), made_by)
    save_settings(run, made_by)
    discard_checkpoint(run)


if __name__ == "__main__":
    script(main)
