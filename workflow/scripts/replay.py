from dataclasses import asdict
from pathlib import Path
from typing import Literal

from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.settings import ReplaySettings
from qpwm.simulation.collection import collect_replay
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance, save


def main(
    task: Path, out: Path, part: Literal["train", "validation"], seed: int, settings: str
) -> None:
    """Play the offline episodes. SETTINGS is the config's `replay` section as JSON."""
    section = parse_section(ReplaySettings, settings)
    replay = collect_replay(load(task, Task), section, seed, part)
    save(out, replay, provenance(task) | {"data_seed": seed, "replay": asdict(section)})
    print(f"{len(replay.histories):,} episodes, {len(replay.rewards):,} steps")


if __name__ == "__main__":
    script(main)
