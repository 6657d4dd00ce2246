"""What the two calibration audits share: rows, views and a figure of sampled pairs of beliefs.

Each pair has a test distance and a gap in Q*, both raw and scaled.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qpwm.envs import ENVS
from qpwm.metrics.calibration import (
    MAX_RESIDUAL,
    PRIMARY,
    TEST_THRESHOLDS,
    VALUE_THRESHOLDS,
    envelope,
    envelope_slope,
    miss_rate,
)
from qpwm.plotting import ACCENT, GREY, canvas
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish
from qpwm.study.reports.table import Row, exactly, pivot, row
from qpwm.tasks.values import DISCOUNT

MISS_NOTE = (
    "A miss is a pair whose test distance is below delta T, and whose Q* differs by more than "
    f"delta Q for some action. Q* is discounted by {DISCOUNT}, or as a .pomdp file says; scaled, "
    "it runs from 0 to 1 in each sample. A blank rate had no pair below delta T."
)
ORACLE_NOTE = (
    "CartPole's oracle is a Monte Carlo fit, so its rows are estimates and certify nothing. The "
    "residual is an oracle's largest change in its last iteration."
)
# For each scale of Q*: the audit's column, and the ending of the table's quantities.
_SCALES = {"scaled": ("scaled_gap", "_scaled"), "raw": ("gap", "")}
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


def gap_rows(results: Results, sample: str) -> pd.DataFrame:
    """Make the rows of one sample of the audit's pairs, for all domains."""
    rows: list[Row] = []
    for domain, pairs in select(results.audit, sample=sample).groupby("domain", sort=False):
        rows += _domain_rows(domain, sample, pairs)
    return pd.DataFrame(rows).assign(**results.stamp())


def gap_views(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Lay those rows out: a summary for each scale, the oracles, and each grid of miss rates."""
    rows = rows.assign(sample=rows["domain"] + ", " + rows["condition"])

    def summary(headings: dict[str, str], digits: int | None) -> pd.DataFrame:
        """Lay out the quantities that have a heading, with a line for each sample."""
        shown = rows[rows["quantity"].isin(headings)].replace({"quantity": headings})
        return pivot(shown, "sample", "quantity", digits)

    views = {
        f"{scale} Q*": summary({name + ending: text for name, text in _SUMMARY.items()}, 3)
        for scale, (_, ending) in _SCALES.items()
    }
    views["oracles"] = summary({f"oracle_{name}": text for name, text in _ORACLE.items()}, None)
    for sample, (scale, (_, ending)) in product(rows["sample"].unique(), _SCALES.items()):
        grid = select(rows, sample=sample, quantity=f"miss_rate_grid{ending}")
        labels = {
            "delta T": [
                f"{cell.delta_t:g} ({cell.pairs:,.0f} pairs)" for cell in grid.itertuples()
            ],
            "delta Q": [f"delta Q {cell.delta_q:g}" for cell in grid.itertuples()],
        }
        view = pivot(grid.assign(**labels), "delta T", "delta Q", 3)
        views[f"{sample}, miss rates on {scale} Q*"] = view
    return views


def gap_figure(results: Results, sample: str, title: str) -> Figure:
    """Plot one sample's gaps against its test distances, with a panel for each domain."""
    domains = results.values("domain")
    drawn, (panels,) = canvas(1, len(domains))
    for domain, axes in zip(domains, panels, strict=True):
        pairs = select(results.audit, domain=domain, sample=sample)
        column = "gap" if domain in ENVS else "scaled_gap"  # a user's rewards have any size
        _draw_pairs(axes, pairs["test_distance"].to_numpy(), pairs[column].to_numpy())
        unsettled = (pairs["residual"] > MAX_RESIDUAL * pairs["range"]).any()
        caution = "\nits oracle did not converge" if unsettled else ""
        axes.set(title=f"{domain}, {sample}{caution}", xlabel="test distance")
        axes.set_ylabel(f"largest {column.replace('_', ' ')} in Q*")
    return finish(drawn, results, title, "Each grey point is a pair.", intervals=False)


def _draw_pairs(axes: Axes, distances: np.ndarray, gaps: np.ndarray) -> None:
    """Scatter pairs with their upper envelope and its slope, and shade the corner of misses."""
    close, different = PRIMARY
    axes.scatter(distances, gaps, s=3, alpha=0.08, lw=0, color="#555555", rasterized=True)
    x, y, _ = envelope(distances, gaps)
    axes.plot(x, y, ".", ms=4, color=ACCENT, label="95th percentile of a bin")
    right, top = 1.05 * max(distances.max(), close), 1.05 * max(gaps.max(), different)
    slope = envelope_slope(distances, gaps)
    axes.plot([0, right], [0, slope * right], color=ACCENT, lw=1, label="fitted slope")
    label = f"misses at {PRIMARY}"
    axes.fill_between([0, close], different, top, color=GREY, alpha=0.2, lw=0, label=label)
    axes.set(xlim=(-0.02 * right, right), ylim=(-0.02 * top, top))


def _domain_rows(domain: str, sample: str, pairs: pd.DataFrame) -> Iterator[Row]:
    """Yield one domain's slopes and miss rates on both scales, and the state of its oracle."""
    distances = pairs["test_distance"].to_numpy()

    def counted(quantity: str, value: float, n_pairs: int, split: str = "") -> Row:
        """Make a row that also says how many pairs its figure rests on."""
        return row(quantity, domain, sample, split, exactly(value)) | {"pairs": n_pairs}

    for column, ending in _SCALES.values():
        gaps = pairs[column].to_numpy()
        grid = {
            thresholds: miss_rate(distances, gaps, *thresholds)
            for thresholds in product(TEST_THRESHOLDS, VALUE_THRESHOLDS)
        }
        worst = max(grid.values(), key=lambda misses: np.nan_to_num(misses.rate, nan=-1))
        yield counted(f"calibration_slope_p95{ending}", envelope_slope(distances, gaps), len(gaps))
        yield counted(f"miss_rate{ending}", *grid[PRIMARY])
        yield counted(f"miss_rate_grid_max{ending}", *worst)
        for (delta_t, delta_q), misses in grid.items():
            cell = counted(f"miss_rate_grid{ending}", *misses, f"t{delta_t:g}-q{delta_q:g}")
            yield cell | {"delta_t": delta_t, "delta_q": delta_q}
    for column in _ORACLE:
        yield counted(f"oracle_{column}", pairs[column].iloc[0], len(pairs))
