from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from qpwm.analysis.selection import measure_of
from qpwm.analysis.yardsticks import yardsticks
from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.planning.evaluation import evaluate_policy
from qpwm.settings import PlannerSettings, ReplaySettings
from qpwm.simulation.streams import stream
from qpwm.simulation.task import Worlds
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import save_frame


def main(
    worlds: Path, out: Path, seed: int, episodes: int, discount: float, planner: str, replay: str
) -> None:
    """Play the yardsticks on one seed's episodes. PLANNER and REPLAY are config as JSON."""
    cem, behaviour = parse_section(PlannerSettings, planner), parse_section(ReplaySettings, replay)
    made_by = provenance(worlds) | {"seed": seed, "episodes": episodes, "discount": discount}
    made_by |= {"planner": asdict(cem), "replay": asdict(behaviour)}
    played = []
    for split, world in load(worlds, Worlds).splits.items():
        policies = yardsticks(world, cem, behaviour, discount, stream(seed, "planner", split))
        bound = np.nan if world.memoryless is None else world.memoryless
        for name, policy in policies.items():
            key = {"domain": made_by["domain"], "condition": name, "seed": seed, "split": split}
            columns = evaluate_policy(world, policy, seed, split, episodes)
            played.append(pd.DataFrame(key | columns | {"memoryless": bound}))
            measure = measure_of(played[-1])
            print(f"{split} {name}: {measure} {columns[measure].mean():.2f}")
    save_frame(out, pd.concat(played), made_by)


if __name__ == "__main__":
    script(main)
