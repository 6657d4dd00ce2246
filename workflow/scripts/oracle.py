from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from qpwm.cli import script
from qpwm.storage.arrays import load, provenance, save
from qpwm.streams import stream
from qpwm.study.config.loading import parse_section
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.settings import OracleSettings
from qpwm.tasks.task import Task


def main(
    task: Path,
    histories: Path,
    out: Path,
    settings: Annotated[str, Argument(help="For CartPole: the `oracle` section as JSON.")] = "",
) -> None:
    """Compute each history's optimal action values."""
    section = parse_section(OracleSettings, settings) if settings else None
    made_by = provenance(histories)
    if section:
        made_by["oracle"] = asdict(section)
    key = stream(made_by["data_seed"], "oracle")
    solved = load(task, Task).action_values(load(histories, PackedHistories), section, key)
    save(out, solved, made_by)
    print(f"{solved.iterations} iterations, residual {solved.residual:.2g}")


if __name__ == "__main__":
    script(main)
