"""`table_compute`: what the jobs of a results folder cost."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from qpwm.study.config.suite import SUITE
from qpwm.study.reports.results import SMOKE, select, suite_name
from qpwm.study.reports.table import NOT_RUN, Table, exactly, pivot, row

_SERIES = {"runs": "reported models", "sweep": "coefficient sweep"}
_NOTES = [
    "Every finished job in the results folder counts, the quickstart's too. Core-hours are a job's "
    "wall time, start-up included, times its threads. GPU-hours are the wall time of the jobs that "
    "ran on a GPU. A job that was resumed counts its last attempt only.",
    "A model's cost is its share of its training job, as a mean over the paper's domains. "
    "Posteriors and responses per domain are those of the training histories.",
]


def compute_table(jobs: pd.DataFrame, preset: str) -> Table:
    """From one row per job, as `load_costs` gives them."""
    hours = jobs["seconds"] / 3600
    on_gpu = jobs["gpu"].eq(True)
    jobs = jobs.assign(core_hours=hours * jobs["threads"], gpu_hours=hours.where(on_gpu))
    rows = pd.DataFrame(_rows(jobs))
    rows["status"] = np.where(rows["value"].isna(), NOT_RUN, "measured")

    views = {}
    for heading, quantities, index in [
        ("by stage", ["jobs", "core_hours", "gpu_hours"], "stage"),
        ("in all", ["jobs_total", "core_hours_total", "gpu_hours_total"], "domains"),
        ("training one model", ["core_hours_per_seed", "gpu_hours_per_seed"], "method"),
        ("per domain", ["core_hours_per_domain"], "stage"),
    ]:
        own = rows[rows["quantity"].isin(quantities)]
        own = own.assign(**{index: own["domain" if index == "domains" else "condition"]})
        view = pivot(own, index, "quantity", digits=None).replace("", NOT_RUN)
        views[heading] = view.rename(columns=lambda name: name.replace("_", " "))
    trained = select(jobs, stage="train")
    seeds = " ".join(sorted(trained["seeds"].explode().unique(), key=int))
    updates = " ".join(f"{n:.0f}" for n in trained["updates"].unique())
    notes = [f"Preset {preset}; seeds {seeds}; {updates} updates.", *[SMOKE] * (preset == "smoke")]
    rows = rows.assign(preset=preset, seeds=seeds, updates=updates)
    return Table("Measured compute", rows, views, notes + _NOTES)


def _rows(jobs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    in_suite = jobs[jobs["domain"].isin(list(SUITE))]
    models = select(in_suite, stage="train", series="runs")
    name = suite_name(models["domain"])

    def figure(quantity: str, condition: str, value: float) -> dict[str, Any]:
        return row(quantity, name, condition, "", exactly(value))

    def totals(own: pd.DataFrame, condition: str, ending: str = "") -> Iterator[dict[str, Any]]:
        yield figure(f"jobs{ending}", condition, len(own))
        for unit in ("core_hours", "gpu_hours"):
            yield figure(unit + ending, condition, own[unit].sum(min_count=1))

    for stage in jobs.groupby("stage")["core_hours"].sum().sort_values(ascending=False).index:
        own = select(jobs, stage=stage)
        series = [f", {_SERIES.get(s, 'KL sweep')}" if pd.notna(s) else "" for s in own["series"]]
        for part, some in own.groupby(np.array(series)):
            yield from totals(some, stage + part)
    yield from totals(jobs, "", "_total")
    for method, own in models.groupby("condition"):
        for unit in ("core_hours", "gpu_hours"):
            each = (own[unit] / own["seeds"].str.len()).groupby(own["domain"]).mean()
            yield figure(f"{unit}_per_seed", method, each.mean())
    for stage, label in {"posteriors": "posterior", "responses": "responses"}.items():
        built = select(in_suite, stage=stage, part="train")
        yield figure(
            "core_hours_per_domain", label, built.groupby("domain")["core_hours"].sum().mean()
        )
