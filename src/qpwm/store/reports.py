"""Stored data and evaluated runs in, tables and figures out."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from qpwm.analysis.isolation import Stored
from qpwm.reporting.results import Results
from qpwm.reporting.table import COLUMNS, Table
from qpwm.simulation.episodes import Episodes, FrameCodes, Histories, Origins
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task, Worlds
from qpwm.store.arrays import load
from qpwm.store.files import Provenance, check_alike, reading, write_header, write_text, writing
from qpwm.store.frames import conditions_of, load_frames

_RUN_TABLES = "episodes", "diagnostics", "geometry", "losses"


def load_results(files: list[Path], preset: str, replicates: int) -> Results:
    """Files in a seed's folder are told apart by name; any other is an audit's or a selection."""
    paths: dict[str, list[Path]] = {name: [] for name in (*_RUN_TABLES, "yardsticks", "audit")}
    for path in files:
        paths[path.stem if path.parent.name.isdecimal() else "audit"].append(path)
    loaded = {
        name: load_frames(own) if own else (pd.DataFrame(), []) for name, own in paths.items()
    }
    runs, audits = loaded["episodes"][1], loaded["audit"][1]
    check_alike(paths["episodes"], runs)
    conditions = {
        name: own for audit in audits for name, own in audit.get("conditions", {}).items()
    }
    frames = {name: frame for name, (frame, _) in loaded.items()}
    return Results(
        **frames,
        preset=preset,
        settings=dict([*runs, *audits][0]),
        conditions=conditions | conditions_of(runs),
        replicates=replicates,
    )


def load_rows(path: Path) -> pd.DataFrame:
    """A table's CSV, in which a blank key is text and a blank figure is missing."""
    with reading(path):
        return pd.read_csv(path, keep_default_na=False, na_values=dict.fromkeys(COLUMNS[4:], ""))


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


def save_report(stem: Path, report: Table | Figure, settings: Provenance) -> None:
    """A table as .csv, .md and .tex; a figure as .png and .pdf; and a header as .json."""
    write_header(stem.with_suffix(".json"), "report", settings)
    if isinstance(report, Table):
        for suffix, text in report.renderings().items():
            write_text(stem.with_suffix(suffix), text)
        return
    for suffix, metadata in {".png": None, ".pdf": {"CreationDate": None}}.items():
        with writing(stem.with_suffix(suffix)) as scratch:
            report.savefig(scratch, dpi=150, metadata=metadata)
