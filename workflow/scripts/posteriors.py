from pathlib import Path

from qpwm.beliefs.exact import exact_posteriors
from qpwm.cli import script
from qpwm.simulation.episodes import Histories
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance, save


def main(task: Path, histories: Path, out: Path) -> None:
    """Compute each history's exact posterior over the hidden state."""
    posteriors = exact_posteriors(load(task, Task).tables, load(histories, Histories))
    save(out, posteriors, provenance(histories))
    print(f"{len(posteriors):,} posteriors")


if __name__ == "__main__":
    script(main)
