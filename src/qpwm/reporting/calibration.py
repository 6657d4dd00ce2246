"""`table_calibration` and `figure_calibration`: gaps in optimal value against test distance."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.analysis.calibration import (
    PRIMARY,
    TEST_THRESHOLDS,
    VALUE_THRESHOLDS,
    envelope,
    envelope_slope,
    miss_rate,
)
from qpwm.analysis.oracle import DISCOUNT
from qpwm.domains import DOMAINS
from qpwm.reporting.results import Results, select
from qpwm.reporting.style import ACCENT, GREY, canvas, finish
from qpwm.reporting.table import Table, exactly, pivot, row
from qpwm.reporting.witnesses import WITNESS_NOTE, verdict, witness_view

_SCALES = {"": "gap", "_scaled": "scaled_gap"}  # a quantity's ending: the audit's column
_SUMMARY = {
    "calibration_slope_p95": "95th-percentile slope",
    "miss_rate": f"miss rate at {PRIMARY}",
    "miss_rate_grid_max": "largest miss rate",
}
_ORACLE = {
    "beliefs": "beliefs sampled",
    "range": "range of Q*",
    "iterations": "iterations",
    "residual": "residual",
}
_OWN = "uniform", "witness"  # the samples of a user's task
_MISS = (
    "A miss is a pair whose test distance is below delta T, and whose Q* differs by more than "
    f"delta Q for some action. Q* is discounted by {DISCOUNT}, or as a .pomdp file says; scaled, "
    "it runs from 0 to 1 in each sample. A blank rate had no pair below delta T."
)
_SUITE_NOTES = [
    "uniform pairs are of reachable beliefs, and in CartPole of random histories. tr-visitation "
    "pairs are of the steps that TR's planner takes; no model enters the uniform ones.",
    "CartPole's oracle is a Monte Carlo fit, so its rows are estimates and certify nothing. The "
    "residual is an oracle's largest change in its last iteration.",
]
_TITLE = "Calibration of the tests against optimal values"


def calibration_table(results: Results) -> Table:
    samples = _pairs(results).groupby(["domain", "sample"], sort=False)
    rows = pd.DataFrame(one for (d, s), pairs in samples for one in _rows(d, s, pairs))
    named, views = rows.assign(sample=rows["domain"] + ", " + rows["condition"]), {}
    verdicts = []
    for domain in results.values("domain"):
        if domain not in DOMAINS:
            uniform, shown = (select(results.audit, domain=domain, sample=s) for s in _OWN)
            verdicts.append(verdict(domain, uniform, shown))
            if len(shown):
                views[f"{domain}, the worst misses"] = witness_view(shown)
    verdicts += [WITNESS_NOTE] * bool(views)
    for heading, names, digits in [
        ("raw Q*", _SUMMARY, 3),
        ("scaled Q*", {f"{quantity}_scaled": name for quantity, name in _SUMMARY.items()}, 3),
        ("oracles", {f"oracle_{column}": name for column, name in _ORACLE.items()}, None),
    ]:
        own = named[named["quantity"].isin(names)].replace({"quantity": names})
        views[heading] = pivot(own, "sample", "quantity", digits)
    for (sample, quantity), own in named[named["split"] != ""].groupby(
        ["sample", "quantity"], sort=False
    ):
        labels = {
            "delta T": [
                f"{t:g} ({n:,.0f} pairs)" for t, n in zip(own["delta_t"], own["pairs"], strict=True)
            ],
            "delta Q": [f"delta Q {q:g}" for q in own["delta_q"]],
        }
        scale = "scaled" if quantity.endswith("_scaled") else "raw"
        views[f"{sample}, miss rates on {scale} Q*"] = pivot(
            own.assign(**labels), "delta T", "delta Q", 3
        )
    sizes = results.settings["calibration"]
    notes = [*results.notes(intervals=False), *verdicts, _MISS]
    notes.append(f"There are {sizes['pairs']:,} pairs per sample.")
    if "visits" in sizes:
        notes += [f"The planner plays {sizes['visits']} episodes.", *_SUITE_NOTES]
    return Table(_TITLE, rows.assign(**results.stamp()), views, notes)


def calibration_figure(results: Results) -> Figure:
    domains, samples = results.values("domain"), _pairs(results)["sample"].unique()
    figure, panels = canvas(len(samples), len(domains))
    for (sample, domain), axes in zip(product(samples, domains), panels.flat, strict=True):
        pairs = select(results.audit, domain=domain, sample=sample)
        if pairs.empty:
            axes.remove()
            continue
        gap = "gap" if domain in DOMAINS else "scaled_gap"  # a user's rewards have any size
        distances, gaps = pairs["test_distance"].to_numpy(), pairs[gap].to_numpy()
        axes.scatter(distances, gaps, s=3, alpha=0.08, lw=0, color="#555555", rasterized=True)
        x, y, _ = envelope(distances, gaps)
        axes.plot(x, y, ".", ms=4, color=ACCENT, label="95th percentile of a bin")
        right, top = 1.05 * max(distances.max(), PRIMARY[0]), 1.05 * max(gaps.max(), PRIMARY[1])
        slope = envelope_slope(distances, gaps)
        axes.plot([0, right], [0, slope * right], color=ACCENT, lw=1, label="fitted slope")
        axes.fill_between(
            [0, PRIMARY[0]],
            PRIMARY[1],
            top,
            color=GREY,
            alpha=0.2,
            lw=0,
            label=f"misses at {PRIMARY}",
        )
        axes.set(title=f"{domain}, {sample}", xlabel="test distance")
        axes.set_ylabel(f"largest {gap.replace('_', ' ')} in Q*")
        axes.set(xlim=(-0.02 * right, right), ylim=(-0.02 * top, top))
    return finish(figure, results, _TITLE, "Each grey point is a pair.", intervals=False)


def _pairs(results: Results) -> pd.DataFrame:
    return results.audit[results.audit["sample"] != _OWN[1]]


def _rows(domain: str, sample: str, pairs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    distances = pairs["test_distance"].to_numpy()

    def figure(quantity: str, value: float, count: int, cell: str = "") -> dict[str, Any]:
        return row(quantity, domain, sample, cell, exactly(value)) | {"pairs": count}

    for ending, column in _SCALES.items():
        gaps = pairs[column].to_numpy()
        grid = {
            d: miss_rate(distances, gaps, *d) for d in product(TEST_THRESHOLDS, VALUE_THRESHOLDS)
        }
        worst = max(grid.values(), key=lambda misses: np.nan_to_num(misses.rate, nan=-1))
        yield figure(f"calibration_slope_p95{ending}", envelope_slope(distances, gaps), len(gaps))
        yield figure(f"miss_rate{ending}", *grid[PRIMARY])
        yield figure(f"miss_rate_grid_max{ending}", *worst)
        for (t, q), misses in grid.items():
            cell = figure(f"miss_rate_grid{ending}", *misses, f"t{t:g}-q{q:g}")
            yield cell | {"delta_t": t, "delta_q": q}
    for column in _ORACLE:
        yield figure(f"oracle_{column}", pairs[column].iloc[0], len(pairs))
