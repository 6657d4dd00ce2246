"""The chance level of an IQD that a table of version 1 holds without one."""

from pathlib import Path

import numpy as np
import pandas as pd

from qpwm.metrics.iqd import chance_iqd
from qpwm.storage.files import Provenance
from qpwm.study.storage.frames import load_frames

_OF_THE_PAIRS = "task", "data_seed", "histories", "responses", "heldout_pairs"


def with_chance(frame: pd.DataFrame, paths: list[Path], settings: list[Provenance]) -> pd.DataFrame:
    """Any run on the same held-out pairs keeps their test distances, in `geometry.parquet`.

    An audit that draws pairs of its own kept none, so its level stays blank.
    """
    if "iqd" not in frame and "smacof_stress" not in frame:
        return frame
    frame = frame if "iqd_chance" in frame else frame.assign(iqd_chance=np.nan)
    lacking, levels = set(frame.loc[frame["iqd_chance"].isna(), "domain"]), {}
    for path, made_by in zip(paths, settings, strict=True):
        if made_by["domain"] not in lacking or made_by["domain"] in levels:
            continue
        if path.stem == "diagnostics":
            levels[made_by["domain"]] = _recovered(path.absolute().parents[5], made_by)
        elif path.parent.name in ("target_fit", "reliability"):
            levels[made_by["domain"]] = _recovered(path.absolute().parents[2], made_by)
    return frame.assign(iqd_chance=frame["iqd_chance"].fillna(frame["domain"].map(levels)))


def _recovered(results: Path, made_by: Provenance) -> float:
    for path in sorted(results.glob(f"*/{made_by['domain']}/*/*/*/geometry.parquet")):
        pairs, (theirs,) = load_frames([path])
        if all(theirs.get(key) == made_by.get(key) for key in _OF_THE_PAIRS):
            return chance_iqd(pairs["test_distance"])
    return np.nan
