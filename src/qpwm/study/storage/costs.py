"""What the finished jobs of a results folder cost, from Snakemake's benchmark files."""

from pathlib import Path

import pandas as pd

from qpwm.storage.files import reading
from qpwm.study.storage.frames import load_frames

_WRITTEN_BY = {"train": "losses.parquet", "evaluate": "episodes.parquet"}


def load_costs(results: Path) -> pd.DataFrame:
    """Return one row for each finished job, with its stage, seconds and threads.

    The row of a model's job names its run and device, and is left out if the run was deleted.
    """
    rows = []
    for path in sorted((results / "benchmarks").rglob("*.tsv")):
        stage, *key = path.relative_to(results / "benchmarks").with_suffix("").parts
        with reading(path):
            timed = pd.read_csv(path, sep="\t")
            row = {"seconds": float(timed["s"].sum()), "threads": timed.get("threads", [1])[0]}
        if not key or stage in ("quickstart", "animations"):
            row["stage"] = "report"
        elif stage in _WRITTEN_BY:
            (series, domain, condition, *_), seeds = key, key[-1].split("_")
            if not (output := Path(results, *key[:-1], seeds[0], _WRITTEN_BY[stage])).exists():
                continue
            made_by = load_frames([output])[1][0]
            row |= {"stage": stage, "series": series, "domain": domain, "condition": condition}
            row |= {"seeds": seeds, "gpu": made_by["device"] == "cuda"}
            row["updates"] = made_by["training"]["updates"]
        else:
            row |= {"stage": stage, "domain": key[0], "part": "".join(key[1:2])}
        rows.append(row)
    return pd.DataFrame(rows)
