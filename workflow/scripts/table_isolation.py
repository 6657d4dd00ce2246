from pathlib import Path

from qpwm.analysis.isolation import Stored, audit
from qpwm.cli import script
from qpwm.reporting.isolation import isolation_table
from qpwm.simulation.episodes import Episodes, FrameCodes, Histories, Origins
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task, Worlds
from qpwm.store.arrays import load, provenance
from qpwm.store.reports import save_report


def main(out: Path, preset: str, data: list[Path]) -> None:
    """Search each domain's DATA folder for held-out values, and fail if there are any."""
    audits = {folder.name: audit(_stored(folder)) for folder in data}
    seed = provenance(data[0] / "origins.zarr")["data_seed"]
    save_report(out, isolation_table(audits, preset, seed), {"preset": preset, "data_seed": seed})


def _stored(data: Path) -> Stored:
    """All of a domain's data folder that the isolation audit searches."""
    parts, task = (data / "train", data / "heldout"), load(data / "task.zarr", Task)
    return Stored(
        task=task,
        shift=load(data / "worlds.zarr", Worlds).splits["shift"],
        replays={p: load(data / p / "replay.zarr", Episodes) for p in ("train", "validation")},
        histories=[load(part / "histories.zarr", Histories) for part in parts],
        origins=load(data / "origins.zarr", Origins),
        posteriors=[load(part / "posteriors.zarr", Categoricals) for part in parts],
        codes=load(data / "codes.zarr", FrameCodes) if task.features == "pixels" else None,
    )


if __name__ == "__main__":
    script(main)
