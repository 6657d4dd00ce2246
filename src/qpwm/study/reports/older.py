"""Read the audits and tables that earlier releases stored in another way."""

from pathlib import Path, PurePosixPath

import pandas as pd

from qpwm.study.storage.frames import load_frames

# Each audit's folder, and the one that held its rows before.
_FORMER_FOLDERS = {
    "audits/association": "audits/value_range",
    "audits/visited_calibration": "audits/calibration",
}
_LEAD_GROUP = (
    r"(?P<pool>all tasks|aligned tasks)(?: without (?P<left_out>.+))?"
    r"|(?P<task>\S+)(?: at (?P<dose>\S+))?"
)


def former_name(name: str) -> str:
    """Give the name under which earlier releases kept a measurement. Most have not changed."""
    folder, file = PurePosixPath(name).parent.as_posix(), PurePosixPath(name).name
    return f"{_FORMER_FOLDERS[folder]}/{file}" if folder in _FORMER_FOLDERS else name


def stored_name(results: Path, name: str) -> str:
    """Give the name under which a results folder has a measurement: today's, or its former one."""
    former = former_name(name)
    if (results / name).exists() or not (results / former).exists():
        return name
    # Both audits that moved read trained models, and today's audits/calibration reads none.
    _, (made_by,) = load_frames([results / former])
    return former if "training" in made_by else name


def with_lead_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Recover the methods, tasks and doses of a table of leads that has them in labels alone."""
    if "pool" in rows:
        return rows
    pairs = rows["condition"].str.extract(r"(?P<first>.+)-minus-(?P<second>.+)")
    groups = rows["domain"].str.extract(_LEAD_GROUP)
    doses = groups.pop("dose").astype(float)
    return rows.assign(**pairs.fillna(""), **groups.fillna(""), dose=doses)
