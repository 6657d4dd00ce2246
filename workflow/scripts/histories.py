from dataclasses import asdict
from pathlib import Path

from qpwm.cli import script
from qpwm.storage.arrays import load, provenance, save
from qpwm.study.config.loading import parse_section
from qpwm.tasks.collection import collect_histories
from qpwm.tasks.settings import HistorySettings
from qpwm.tasks.task import Task


def main(task: Path, train: Path, heldout: Path, origins: Path, seed: int, settings: str) -> None:
    """Collect random-policy histories. SETTINGS is the config's `histories` section as JSON."""
    section = parse_section(HistorySettings, settings)
    made_by = provenance(task) | {"data_seed": seed, "histories": asdict(section)}
    simulator = load(task, Task).simulator
    to_train_on, held_out, last_states = collect_histories(simulator, section, seed)
    save(origins, last_states, made_by)
    for path, histories in (train, to_train_on), (heldout, held_out):
        save(path, histories, made_by)
        print(f"{len(histories):,} histories of mean length {histories.lengths.mean():.1f}")


if __name__ == "__main__":
    script(main)
