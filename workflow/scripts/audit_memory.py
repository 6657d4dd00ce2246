from dataclasses import asdict
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from qpwm.analysis.memory import memory_curve, memory_trial
from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.models.devices import use_device
from qpwm.planning.planner import Planner
from qpwm.settings import PlannerSettings, ResponseSettings
from qpwm.simulation.streams import stream
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import run_columns, save_audit
from qpwm.store.runs import load_models


def main(
    data: Path, out: Path, depth: int, episodes: int, planner: str, choices: int, runs: list[Path]
) -> None:
    """Measure what the models of RUNS keep of the cue, as they imagine 1 to DEPTH steps.

    CHOICES of the EPISODES are played to their end. PLANNER is that config section as JSON.
    """
    cem, made_by = parse_section(PlannerSettings, planner), provenance(data / "heldout/pairs.zarr")
    use_device("cpu", threads=1)
    task, (models, trained) = load(data / "task.zarr", Task), load_models(runs)
    build, key = ResponseSettings(**made_by["responses"]), stream(made_by["data_seed"], "memory")
    trial = memory_trial(task, depth, episodes, made_by["heldout_pairs"], build, key)
    frames = []
    for model, run in zip(tqdm(models, desc="models"), trained, strict=True):
        plan = Planner(model, cem, run["training"]["discount"])
        curve = memory_curve(plan, trial, choices, stream(run["seed"], "planner", "memory"))
        frames.append(run_columns(pd.DataFrame(curve), run))
    sizes = {"episodes": episodes, "choices": min(choices, episodes - episodes // 2)}
    save_audit(out, pd.concat(frames), made_by | {"memory": sizes, "planner": asdict(cem)}, trained)


if __name__ == "__main__":
    script(main)
