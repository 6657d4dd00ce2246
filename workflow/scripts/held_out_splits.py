from pathlib import Path

from qpwm.cli import script
from qpwm.storage.arrays import load, provenance, save
from qpwm.study.config.loading import parse_section
from qpwm.tasks.custom import held_out_splits
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.task import Splits


def main(compiled: Path, out: Path, settings: str) -> None:
    """Add a custom task's held-out splits to its COMPILED one. SETTINGS is the task's, as JSON."""
    section = parse_section(TaskSettings, settings)
    splits = held_out_splits(section, load(compiled, Splits).splits["id"])
    save(out, splits, provenance(compiled) | {"splits": section.splits})


if __name__ == "__main__":
    script(main)
