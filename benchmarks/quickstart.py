"""A cold quickstart on two cores, and then evaluation on one, beside the released commit's."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks import ROOT
from benchmarks.release import checkouts, inside
from benchmarks.timing import Figures, seconds
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import as_json
from qpwm.study.config.suite import METHODS

LOG = ROOT / "results" / "benchmarks.log"
EVALUATED = "base/0/10", "md/1/11", "qp/1/12"


def run() -> Figures:
    with checkouts() as roots, TemporaryDirectory() as folder, LOG.open("w") as log:
        work, took = Path(folder), {}

        def timed(side: str, *command: object, **variables: str) -> float:
            options = inside(roots[side], QPWM_CACHE=str(work / "cache"), **variables)
            words = [sys.executable, *map(str, command)]
            return seconds(
                lambda: subprocess.run(words, check=True, stdout=log, stderr=log, **options)
            )

        for side in roots:
            config = f"results={work / side}", f"conditions=[{','.join(METHODS)}]"
            took[side] = timed(
                side, "-m", "snakemake", "--cores=2", "quickstart", "--config", *config
            )
            yield f"quickstart, {side}: seconds", took[side]
            for stage in "train", "evaluate":
                files = (work / side / "benchmarks" / stage).rglob("*.tsv")
                jobs = pd.concat(pd.read_table(file) for file in files)
                yield f"its {stage} jobs: seconds in all", float(jobs["s"].sum())
                yield f"its {stage} jobs: most MiB", float(jobs["max_rss"].max())
        yield "quickstart: ratio", took["released"] / took["now"]

        # Both evaluate the same models, the released commit's.
        s, took, same = load_settings({"preset": "laptop"}), dict.fromkeys(roots, 0.0), []
        for name in EVALUATED:
            data, run = work / "released/data/gridworld", work / "released/runs/gridworld" / name
            arguments, played = (
                (data, run, as_json(s.planner), s.evaluation.episodes, "--curves=id"),
                [],
            )
            for side in roots:
                took[side] += timed(
                    side, "workflow/scripts/evaluate.py", *arguments, OMP_NUM_THREADS="1"
                )
                played.append(pd.read_parquet(run / "episodes.parquet")[["steps", "total_reward"]])
            same += (played[0] == played[1]).all(axis=1).tolist()
        for side in roots:
            yield f"evaluation, {side}: seconds per run", took[side] / len(EVALUATED)
        yield "evaluation: ratio", took["released"] / took["now"]
        yield "episodes with the same length and reward", f"{sum(same)} of {len(same)}"
