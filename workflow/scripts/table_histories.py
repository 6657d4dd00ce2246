from pathlib import Path

from qpwm.cli import script
from qpwm.reporting.histories import histories_table
from qpwm.responses.pairs import TrainingPairs
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.reports import save_report


def main(out: Path, preset: str, data: list[Path]) -> None:
    """Tabulate the belief classes of the training histories, for each domain's DATA folder."""
    domains = {}
    for folder in data:
        posteriors = load(folder / "train/posteriors.zarr", Categoricals)
        beliefs = load(folder / "task.zarr", Task).belief_target.marginals(posteriors)
        domains[folder.name] = beliefs, load(folder / "train/pairs.zarr", TrainingPairs).groups
    seed = provenance(data[0] / "train/posteriors.zarr")["data_seed"]
    save_report(out, histories_table(domains, preset, seed), {"preset": preset, "data_seed": seed})


if __name__ == "__main__":
    script(main)
