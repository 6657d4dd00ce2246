"""Data frames as Parquet files."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from qpwm.errors import QpwmError
from qpwm.store.files import Provenance, check_header, header, reading, writing


def save_frame(path: Path, frame: pd.DataFrame, settings: Provenance) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    table = table.replace_schema_metadata({"qpwm": json.dumps(header("table", settings))})
    with writing(path) as scratch:
        pq.write_table(table, scratch, write_page_checksum=True)


def run_columns(frame: pd.DataFrame, settings: Provenance) -> pd.DataFrame:
    """Put first the columns that say which run the rows are from."""
    run = {
        "domain": settings["domain"],
        "condition": settings["name"],
        "kl_weight": settings["training"]["kl_weight"],
        "seed": settings["seed"],
    }
    return frame.assign(**run)[[*run, *frame.columns]]


def load_frames(paths: list[Path]) -> tuple[pd.DataFrame, list[Provenance]]:
    """The files' rows, one after another, and the settings that made each file."""
    frames, settings = [], []
    for path in paths:
        with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
            found = json.loads((table.schema.metadata or {}).get(b"qpwm", "{}"))
            settings.append(check_header(path, found, "table"))
            frames.append(table.to_pandas(use_threads=False))
    return pd.concat(frames, ignore_index=True), settings


def check_alike(paths: list[Path], settings: list[Provenance]) -> None:
    """Runs that share a table may differ in domain, condition, seed and KL series, and no more."""
    first: dict[tuple[str, str], tuple[object, Path]] = {}
    for path, made_by in zip(paths, settings, strict=True):
        for key in made_by.keys() - {"domain", "name", "seed"}:
            value, scope = made_by[key], made_by["name"] if key == "condition" else ""
            if key == "training" and path.absolute().parents[4].name.startswith("kl-"):
                value = value | {"kl_weight": None}
            expected, source = first.setdefault((key, scope), (value, path))
            if value != expected:
                raise QpwmError(
                    f"{source.parent} and {path.parent} were made with different '{key}' settings. "
                    "Delete the older one's folder, and run the workflow again."
                )
