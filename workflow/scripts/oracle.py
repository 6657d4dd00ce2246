from dataclasses import asdict
from pathlib import Path

from qpwm.analysis.monte_carlo_oracle import monte_carlo_values
from qpwm.analysis.oracle import history_values
from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.settings import OracleSettings
from qpwm.simulation.episodes import Histories
from qpwm.simulation.streams import stream
from qpwm.simulation.systems import System
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance, save


def main(task: Path, histories: Path, out: Path, settings: str) -> None:
    """Compute each history's optimal action values. SETTINGS is the `oracle` section as JSON."""
    section, made_by = parse_section(OracleSettings, settings), provenance(histories)
    simulator, seen = load(task, Task).simulator, load(histories, Histories)
    if isinstance(simulator, System):
        solved = monte_carlo_values(
            simulator, seen, section, stream(made_by["data_seed"], "oracle")
        )
    else:
        solved = history_values(simulator, seen)
    save(out, solved, made_by | {"oracle": asdict(section)})
    print(f"{solved.iterations} iterations, residual {solved.residual:.2g}")


if __name__ == "__main__":
    script(main)
