"""Data frames as Parquet files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from qpwm.storage.files import Provenance, check_alike, check_header, header, reading, writing
from qpwm.study.storage.edition import SAMPLED
from qpwm.study.storage.headers import with_digest

if TYPE_CHECKING:
    import pandas as pd

WHY_NOT = "inapplicable"  # in the header of an audit that has no rows


def save_frame(path: Path, frame: "pd.DataFrame", settings: Provenance) -> None:
    """Save a data frame, with a header that records the settings that made it."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    table = table.replace_schema_metadata({"qpwm": json.dumps(header(path, "table", settings))})
    with writing(path) as scratch:
        pq.write_table(table, scratch, write_page_checksum=True)


def gather_episodes(path: Path, files: list[Path], preset: str) -> int:
    """Save the final models' episodes as one file, and count them."""
    frame, runs = load_frames(files)
    tuning = set(frame["split"]) == {"validation"}
    check_alike(files, runs, ["coefficient", "kl_weight"] if tuning else [])
    final = frame[frame["update"] == frame["update"].max()]
    save_frame(path, final, with_digest(path, {"preset": preset, "runs": runs}))
    return len(final)


def conditions_of(runs: Sequence[Provenance]) -> dict[str, Any]:
    """Return the definition of each of the runs' conditions, by its name."""
    unsampled = {run["name"] for run in runs if SAMPLED not in run}
    return {
        run["name"]: run["condition"]
        | {"selected": run["selected"], SAMPLED: run["name"] not in unsampled}
        for run in runs
    }


def run_columns(frame: "pd.DataFrame", settings: Provenance) -> "pd.DataFrame":
    """Put first the columns that say which run the rows are from."""
    run = {
        "domain": settings["domain"],
        "condition": settings["name"],
        "coefficient": settings["condition"]["coefficient"],
        "kl_weight": settings["training"]["kl_weight"],
        "seed": settings["seed"],
    }
    return frame.assign(**run)[[*run, *frame.columns]]


def load_frames(paths: list[Path]) -> tuple["pd.DataFrame", list[Provenance]]:
    """Load the files' rows, one after another, and the settings that made each file."""
    import pandas as pd

    frames, settings = [], []
    for path in paths:
        with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
            found = json.loads((table.schema.metadata or {}).get(b"qpwm", "{}"))
            settings.append(check_header(path, found, "table"))
            frames.append(table.to_pandas(use_threads=False))
    frame = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    if "success" in frame and frame["success"].dtype == object:  # some task defines none
        frame["success"] = frame["success"].astype(float)
    return frame, settings


def load_settings_of(path: Path) -> Provenance:
    """Load the settings that made a Parquet file, without its rows."""
    with reading(path):
        found = json.loads((pq.read_schema(path).metadata or {}).get(b"qpwm", "{}"))
        return check_header(path, found, "table")
