"""Stored data and evaluated runs in, tables and figures out."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from qpwm.analysis.isolation import Stored
from qpwm.reporting.results import Results
from qpwm.reporting.table import Table
from qpwm.simulation.episodes import Episodes, FrameCodes, Histories, Origins
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task, Worlds
from qpwm.store.arrays import load
from qpwm.store.files import write_text, writing
from qpwm.store.frames import check_alike, load_frames


def load_results(runs: list[Path], yardsticks: list[Path], preset: str, replicates: int) -> Results:
    paths = [run / "episodes.parquet" for run in runs]
    episodes, settings = load_frames(paths)
    check_alike(paths, settings)
    diagnostics, geometry, losses = (
        load_frames([run / f"{name}.parquet" for run in runs])[0]
        for name in ("diagnostics", "geometry", "losses")
    )
    played = load_frames(yardsticks)[0] if yardsticks else pd.DataFrame()
    return Results(
        episodes, diagnostics, geometry, losses, played, preset, dict(settings[0]), replicates
    )


def load_stored(data: Path) -> Stored:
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


def save_report(stem: Path, report: Table | Figure) -> None:
    """A table as .csv, .md and .tex; a figure as .png and .pdf."""
    if isinstance(report, Table):
        for suffix, text in report.renderings().items():
            write_text(stem.with_suffix(suffix), text)
        return
    for suffix, metadata in {".png": None, ".pdf": {"CreationDate": None}}.items():
        with writing(stem.with_suffix(suffix)) as scratch:
            report.savefig(scratch, dpi=150, metadata=metadata)
