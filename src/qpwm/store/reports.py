"""Evaluated runs in, tables and figures out."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from qpwm.reporting.results import Results
from qpwm.reporting.table import Table
from qpwm.store.files import write_text, writing
from qpwm.store.frames import load_frames


def load_results(runs: list[Path], yardsticks: list[Path], preset: str, replicates: int) -> Results:
    episodes, settings = load_frames([run / "episodes.parquet" for run in runs])
    diagnostics, geometry, losses = (
        load_frames([run / f"{name}.parquet" for run in runs])[0]
        for name in ("diagnostics", "geometry", "losses")
    )
    played = load_frames(yardsticks)[0] if yardsticks else pd.DataFrame()
    return Results(
        episodes, diagnostics, geometry, losses, played, preset, dict(settings[0]), replicates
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
