from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from qpwm.analysis.monte_carlo_oracle import monte_carlo_values
from qpwm.analysis.oracle import history_values
from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.settings import OracleSettings
from qpwm.simulation.episodes import Histories
from qpwm.simulation.streams import stream
from qpwm.simulation.systems import System
from qpwm.simulation.tables import Tables
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance, save


def main(
    task: Path,
    histories: Path,
    out: Path,
    settings: Annotated[str, Argument(help="For CartPole: the `oracle` section as JSON.")] = "",
) -> None:
    """Compute each history's optimal action values."""
    simulator, seen = load(task, Task).simulator, load(histories, Histories)
    made_by = provenance(histories)
    if isinstance(simulator, System):
        section, key = (
            parse_section(OracleSettings, settings),
            stream(made_by["data_seed"], "oracle"),
        )
        solved = monte_carlo_values(simulator, seen, section, key)
        made_by["oracle"] = asdict(section)
    else:
        assert isinstance(simulator, Tables)
        solved = history_values(simulator, seen)
    save(out, solved, made_by)
    print(f"{solved.iterations} iterations, residual {solved.residual:.2g}")


if __name__ == "__main__":
    script(main)
