"""`table_compute`: what the jobs of a results folder cost."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from qpwm.study.config.suite import SUITE
from qpwm.study.reports.declarations import Report
from qpwm.study.reports.results import select, smoke_warning, suite_name
from qpwm.study.reports.table import NOT_RUN, Row, Table, exactly, pivot, row

TABLE = Report(
    "Measured compute",
    "Hours are wall time, so they include any wait for a busy machine.",
    source="benchmarks",
)

_SERIES = {"runs": "reported models", "sweep": "coefficient sweep"}
_NOTES = [
    "Every finished job in the results folder counts, the quickstart's too. Core-hours are a job's "
    "wall time, start-up included, times its threads. GPU-hours are the wall time of the jobs that "
    "ran on a GPU. A job that was resumed counts its last attempt only.",
    "A model's cost is its share of its training job, as a mean over the paper's tasks. "
    "Posteriors and responses per task are those of the training histories.",
]


def table(jobs: pd.DataFrame, preset: str) -> Table:
    """Add up the hours of `jobs`, which has one row per job, as `load_costs` gives them."""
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
        cells = rows[rows["quantity"].isin(quantities)]
        cells = cells.assign(**{index: cells["domain" if index == "domains" else "condition"]})
        view = pivot(cells, index, "quantity", digits=None).replace("", NOT_RUN)
        views[heading] = view.rename(columns=lambda name: name.replace("_", " "))
    trained = select(jobs, stage="train")
    seeds = " ".join(sorted(trained["seeds"].explode().unique(), key=int))
    updates = " ".join(f"{n:.0f}" for n in trained["updates"].unique())
    notes = [f"Preset {preset}; seeds {seeds}; {updates} updates.", *smoke_warning(preset)]
    rows = rows.assign(preset=preset, seeds=seeds, updates=updates)
    return Table(TABLE.title, rows, views, notes + _NOTES)


def _rows(jobs: pd.DataFrame) -> Iterator[Row]:
    """Yield the costs by stage, in all, of one model of each method, and of one domain's data."""
    in_suite = jobs[jobs["domain"].isin(list(SUITE))]
    trainings = select(in_suite, stage="train", series="runs")
    domains = suite_name(trainings["domain"])

    def cost_row(quantity: str, condition: str, value: float) -> Row:
        """Make the row of one count or cost."""
        return row(quantity, domains, condition, "", exactly(value))

    def totals(counted: pd.DataFrame, condition: str, ending: str = "") -> Iterator[Row]:
        """Yield the number of some jobs, and their core-hours and GPU-hours."""
        yield cost_row(f"jobs{ending}", condition, len(counted))
        for unit in ("core_hours", "gpu_hours"):
            yield cost_row(unit + ending, condition, counted[unit].sum(min_count=1))

    for stage in jobs.groupby("stage")["core_hours"].sum().sort_values(ascending=False).index:
        of_stage = select(jobs, stage=stage)
        labels = [
            f"{stage}, {_SERIES.get(series, 'KL sweep')}" if pd.notna(series) else stage
            for series in of_stage["series"]
        ]
        for label, of_series in of_stage.groupby(np.array(labels)):
            yield from totals(of_series, label)
    yield from totals(jobs, "", "_total")
    for method, of_method in trainings.groupby("condition"):
        for unit in ("core_hours", "gpu_hours"):
            per_seed = of_method[unit] / of_method["seeds"].str.len()
            by_domain = per_seed.groupby(of_method["domain"]).mean()
            yield cost_row(f"{unit}_per_seed", method, by_domain.mean())
    for stage, label in {"posteriors": "posterior", "responses": "responses"}.items():
        by_domain = (
            select(in_suite, stage=stage, part="train").groupby("domain")["core_hours"].sum()
        )
        yield cost_row("core_hours_per_domain", label, by_domain.mean())
