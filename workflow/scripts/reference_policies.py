from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from qpwm.cli import script
from qpwm.metrics.selection import measure_of
from qpwm.storage.arrays import load, provenance
from qpwm.study.agent.planning.evaluation import evaluate_references
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.storage.frames import save_frame
from qpwm.tasks.settings import ReplaySettings
from qpwm.tasks.task import Splits


def main(
    splits: Path, out: Path, seed: int, episodes: int, discount: float, planner: str, replay: str
) -> None:
    """Play the reference policies on one seed's episodes. PLANNER and REPLAY are config as JSON."""
    cem, behaviour = parse_section(PlannerSettings, planner), parse_section(ReplaySettings, replay)
    made_by = provenance(splits) | {"seed": seed, "episodes": episodes, "discount": discount}
    made_by |= {"planner": asdict(cem), "replay": asdict(behaviour)}
    played = []
    for label, split in load(splits, Splits).splits.items():
        policies = evaluate_references(split, cem, behaviour, discount, seed, label, episodes)
        bound = np.nan if split.memoryless is None else split.memoryless
        for name, columns in policies.items():
            key = {"domain": made_by["domain"], "condition": name, "seed": seed, "split": label}
            played.append(pd.DataFrame(key | columns | {"memoryless": bound}))
            measure = measure_of(played[-1])
            print(f"{label} {name}: {measure} {columns[measure].mean():.2f}")
    save_frame(out, pd.concat(played), made_by)


if __name__ == "__main__":
    script(main)
