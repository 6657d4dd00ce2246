"""`table_calibration` and `figure_calibration`: gaps in optimal value against test distance."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.envs import ENVS, fits_oracle
from qpwm.metrics.calibration import (
    PRIMARY,
    TEST_THRESHOLDS,
    VALUE_THRESHOLDS,
    envelope,
    envelope_slope,
    miss_rate,
)
from qpwm.plotting import ACCENT, GREY, canvas
from qpwm.streams import stream
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.planning.evaluation import model_policy
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import CalibrationSettings, PlannerSettings
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish
from qpwm.study.reports.table import Table, exactly, pivot, row
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import run_columns
from qpwm.study.storage.runs import load_models
from qpwm.tasks.calibration import sampled_pairs, witnesses
from qpwm.tasks.episodes import play
from qpwm.tasks.settings import OracleSettings, ResponseSettings
from qpwm.tasks.values import DISCOUNT, Valued

_SCALES = {"_scaled": "scaled_gap", "": "gap"}  # a quantity's ending: the audit's column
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
_CUSTOM = "uniform", "witness"  # the samples of a custom task
_MISS = (
    "A miss is a pair whose test distance is below delta T, and whose Q* differs by more than "
    f"delta Q for some action. Q* is discounted by {DISCOUNT}, or as a .pomdp file says; scaled, "
    "it runs from 0 to 1 in each sample. A blank rate had no pair below delta T."
)
_CUSTOM_SCALE = (
    "A custom task's rewards may have any size. So its scaled gap is the least that a pair must "
    "lose if it is merged, over the lower quartile of such losses, and at most 1."
)
_SUITE_NOTES = [
    "uniform pairs are of reachable beliefs, and in CartPole of random histories. tr-visitation "
    "pairs are of the steps that TR's planner takes; no model enters the uniform ones.",
    "CartPole's oracle is a Monte Carlo fit, so its rows are estimates and certify nothing. The "
    "residual is an oracle's largest change in its last iteration.",
]
_TITLE = "Calibration of the tests against optimal values"
_ORACLES = {
    "exact": "Q* is exact.",
    "point-based": "Q* is a point-based lower bound, so the gaps are estimates.",
    "random-policy": "It has no oracle: Monte Carlo values of the random policy stand in for Q*, "
    "so this is evidence and no proof.",
}
WITNESS_NOTE = (
    "A history lists observations with the actions between them in brackets. Regret is the least "
    "that any one action loses in the worse of the two: an agent that merges them loses that much "
    "at this step alone."
)


def measure(
    data: Path, out: Path, settings: str, planner: str, responses: str, seed: int, run: Path
) -> None:
    """Pair test distances with gaps in Q*: uniformly, and as the planner of RUN visits.

    SETTINGS, PLANNER and RESPONSES are the config's `calibration` and other sections as JSON.
    """
    section = parse_section(CalibrationSettings, settings)
    cem, build = parse_section(PlannerSettings, planner), parse_section(ResponseSettings, responses)
    made_by = {"calibration": asdict(section), "planner": asdict(cem), "responses": asdict(build)}
    use_device("cpu", threads=1)
    task, key = (folder := DataFolder(data)).task, stream(seed, "calibration")
    (model,), (trained,) = load_models([run])
    plan = Planner(model, cem, trained["training"]["discount"])
    policy = model_policy(task.simulator, plan, section.visits, stream(key, "planner"))
    played = play(task.simulator, policy, section.visits, key)

    if not fits_oracle(trained["domain"]):  # then the visits are among all reachable beliefs
        visited, visits = task.visited_beliefs(played, build, None, key)
        uniform = visited, np.arange(len(visited.profiles))
    else:  # and otherwise the uniform pairs are of the histories that the oracle was fitted on
        oracle = OracleSettings(**folder.made_by("heldout/values")["oracle"])
        visited, visits = task.visited_beliefs(played, build, oracle, key)
        fitted = Valued(folder.profiles("heldout"), folder.heldout_values(), visited.oracle)
        uniform = fitted, np.arange(oracle.states)
    frame = pd.concat(
        pd.DataFrame({"sample": name, **sampled_pairs(*one, section.pairs, stream(key, "pairs"))})
        for name, one in {"uniform": uniform, "tr-visitation": (visited, visits)}.items()
    )
    save_audit(out, run_columns(frame, trained), {"data_seed": seed, **made_by}, [trained])


def measure_custom(
    data: Path, out: Path, pairs: int, responses: str, histories: int, particles: int, seed: int
) -> None:
    """Pair test distances with gaps in Q* on a custom task, and find the worst misses.

    A task that is not finite is audited on at most HISTORIES, each filtered with PARTICLES.
    """
    build, key = parse_section(ResponseSettings, responses), stream(seed, "calibration")
    task, made_by = (folder := DataFolder(data)).task, folder.made_by("task")
    valued = task.valued_beliefs(build, histories, particles, key)
    columns = sampled_pairs(valued, np.arange(len(valued.profiles)), pairs, key)
    uniform = pd.DataFrame({"sample": "uniform", **columns, "oracle": valued.oracle})
    worst = pd.DataFrame(witnesses(valued)).assign(sample="witness")
    sizes = {"pairs": pairs, "histories": histories, "particles": particles}
    made_by |= {"data_seed": seed, "calibration": sizes, "responses": asdict(build)}
    save_audit(out, pd.concat([uniform, worst]).assign(domain=made_by["domain"]), made_by, [])


def table(results: Results) -> Table:
    samples = _pairs(results).groupby(["domain", "sample"], sort=False)
    rows = pd.DataFrame(one for (d, s), pairs in samples for one in _rows(d, s, pairs))
    named, views = rows.assign(sample=rows["domain"] + ", " + rows["condition"]), {}
    verdicts = []
    for domain in results.values("domain"):
        if domain not in ENVS:
            uniform, shown = (select(results.audit, domain=domain, sample=s) for s in _CUSTOM)
            verdicts.append(verdict(domain, uniform, shown))
            if len(shown):
                views[f"{domain}, the worst misses"] = witness_view(shown)
    verdicts += [WITNESS_NOTE] * bool(views)
    for heading, names, digits in [
        ("scaled Q*", {f"{quantity}_scaled": name for quantity, name in _SUMMARY.items()}, 3),
        ("raw Q*", _SUMMARY, 3),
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
    if "edition" in results.settings.get("task", {}):  # which an older audit's task lacks
        notes.append(_CUSTOM_SCALE)
    notes.append(f"There are {sizes['pairs']:,} pairs per sample.")
    if "visits" in sizes:
        notes += [f"The planner plays {sizes['visits']} episodes.", *_SUITE_NOTES]
    return Table(_TITLE, rows.assign(**results.stamp()), views, notes)


def figure(results: Results) -> Figure:
    domains, samples = results.values("domain"), _pairs(results)["sample"].unique()
    drawn, panels = canvas(len(samples), len(domains))
    for (sample, domain), axes in zip(product(samples, domains), panels.flat, strict=True):
        pairs = select(results.audit, domain=domain, sample=sample)
        if pairs.empty:
            axes.remove()
            continue
        gap = "gap" if domain in ENVS else "scaled_gap"  # a user's rewards have any size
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
    return finish(drawn, results, _TITLE, "Each grey point is a pair.", intervals=False)


def _pairs(results: Results) -> pd.DataFrame:
    return results.audit[results.audit["sample"] != _CUSTOM[1]]


def _rows(domain: str, sample: str, pairs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    distances = pairs["test_distance"].to_numpy()

    def one(quantity: str, value: float, count: int, cell: str = "") -> dict[str, Any]:
        return row(quantity, domain, sample, cell, exactly(value)) | {"pairs": count}

    for ending, column in _SCALES.items():
        gaps = pairs[column].to_numpy()
        grid = {
            d: miss_rate(distances, gaps, *d) for d in product(TEST_THRESHOLDS, VALUE_THRESHOLDS)
        }
        worst = max(grid.values(), key=lambda misses: np.nan_to_num(misses.rate, nan=-1))
        yield one(f"calibration_slope_p95{ending}", envelope_slope(distances, gaps), len(gaps))
        yield one(f"miss_rate{ending}", *grid[PRIMARY])
        yield one(f"miss_rate_grid_max{ending}", *worst)
        for (t, q), misses in grid.items():
            cell = one(f"miss_rate_grid{ending}", *misses, f"t{t:g}-q{q:g}")
            yield cell | {"delta_t": t, "delta_q": q}
    for column in _ORACLE:
        yield one(f"oracle_{column}", pairs[column].iloc[0], len(pairs))


def verdict(domain: str, uniform: pd.DataFrame, worst: pd.DataFrame) -> str:
    beliefs, oracle = uniform["beliefs"].iloc[0], _ORACLES[uniform["oracle"].iloc[0]]
    if worst.empty:
        found = "no miss was found: all pairs that differ much in value are far apart in the tests"
    elif worst["blind"].any():
        found = (
            "THE TESTS MISS SOMETHING THAT CONTROL NEEDS: some histories respond alike to every "
            "test, yet differ in value. Add a probe, or raise test_steps or any select"
        )
    else:
        found = (
            "the tests tell apart all histories that differ in value, but some only faintly: "
            f"within {PRIMARY[0]}, though their scaled gap is over {PRIMARY[1]}"
        )
    return f"{domain}, over {beliefs:,.0f} beliefs: {found}. {oracle}"


def witness_view(worst: pd.DataFrame) -> pd.DataFrame:
    """Two lines for each pair."""
    lines = []
    for number, pair in enumerate(worst.to_dict("records"), 1):
        figures = [f"{pair[name]:z.3f}" for name in ("test_distance", "gap", "regret")]
        lines.append([str(number), *figures, pair["best_1"], pair["history_1"]])
        lines.append(["", "", "", "", pair["best_2"], pair["history_2"]])
    columns = ["pair", "test distance", "gap in Q*", "regret", "best action", "history"]
    return pd.DataFrame(lines, columns=columns).set_index("pair")
