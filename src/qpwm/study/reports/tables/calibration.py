"""`table_calibration` and `figure_calibration`: gaps in optimal value against test distance.

The pairs are drawn uniformly, so no model enters them. `visited_calibration` has the pairs that a
trained agent visits.
"""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.envs import ENVS, fits_oracle
from qpwm.metrics.calibration import PRIMARY
from qpwm.streams import stream
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import as_json
from qpwm.study.config.suite import WITH_ORACLE
from qpwm.study.reports.declarations import Audit, Report, domains_among, from_audit
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.value_gaps import (
    MISS_NOTE,
    ORACLE_NOTE,
    gap_figure,
    gap_rows,
    gap_views,
)
from qpwm.study.reports.table import Table
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.calibration import sampled_pairs, witnesses
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.values import Valued

AUDIT = Audit(
    stores=lambda domain: ["heldout/profiles", "heldout/values"] if fits_oracle(domain) else [],
    arguments=lambda settings: [
        settings.calibration.pairs,
        as_json(settings.responses),
        settings.histories.heldout,
        settings.beliefs.particles,
        settings.data_seed,
    ],
)
TABLE = Report(
    "Calibration of the tests against optimal values",
    "A low miss rate means that pairs which the tests call close are close in value too.",
    from_audit("calibration", domains_among(*WITH_ORACLE)),
)
FIGURE = Report(
    "Value gaps against test distance",
    "Pairs in the shaded corner look alike to the tests, though their optimal values differ.",
    TABLE.needs,
)

_CUSTOM_SCALE_NOTE = (
    "A custom task's rewards may have any size. So its scaled gap is the least that a pair must "
    "lose if it is merged, over the lower quartile of such losses, and at most 1."
)
_BUILT_IN_NOTE = (
    "uniform pairs are of reachable beliefs, and in CartPole of random histories. "
    "table_visited_calibration has the pairs that a trained agent visits."
)
_WITNESS_NOTE = (
    "A history lists observations with the actions between them in brackets. Regret is the least "
    "that any one action loses in the worse of the two: an agent that merges them loses that much "
    "at this step alone."
)
_ORACLES = {
    "exact": "Q* is exact.",
    "point-based": "Q* is a point-based lower bound, so the gaps are estimates.",
    "random-policy": "It has no oracle: Monte Carlo values of the random policy stand in for Q*, "
    "so this is evidence and no proof.",
}


def measure(
    data: Path, out: Path, pairs: int, responses: str, histories: int, particles: int, seed: int
) -> None:
    """Sample PAIRS of beliefs uniformly, and save each one's test distance and gap in Q*.

    RESPONSES is that config section as JSON. A custom task's worst misses are saved too. If it is
    not finite, it is audited on at most HISTORIES, each filtered with PARTICLES.
    """
    build, key = parse_section(ResponseSettings, responses), stream(seed, "calibration")
    folder, sizes = DataFolder(data), {"pairs": pairs}
    made_by = folder.made_by("task")
    if made_by["domain"] in ENVS:
        valued, count = _built_in_beliefs(folder, made_by["domain"], build, key)
        columns = sampled_pairs(valued, np.arange(count), pairs, stream(key, "pairs"))
        frame = pd.DataFrame({"sample": "uniform", **columns})
    else:
        valued = folder.task.valued_beliefs(build, histories, particles, key)
        columns = sampled_pairs(valued, np.arange(len(valued.profiles)), pairs, key)
        uniform = pd.DataFrame({"sample": "uniform", **columns, "oracle": valued.oracle})
        frame = pd.concat([uniform, pd.DataFrame(witnesses(valued)).assign(sample="witness")])
        sizes |= {"histories": histories, "particles": particles}
    made_by |= {"data_seed": seed, "calibration": sizes, "responses": asdict(build)}
    save_audit(out, frame.assign(domain=made_by["domain"]), made_by, [])


def _built_in_beliefs(
    folder: DataFolder, domain: str, build: ResponseSettings, key: int
) -> tuple[Valued, int]:
    """Give a built-in task's beliefs with their responses and Q*, and how many of them to pair.

    They are all reachable beliefs, or else the histories that a Monte Carlo oracle was fitted on.
    """
    if fits_oracle(domain):
        fitted = Valued(folder.profiles("heldout"), folder.heldout_values(), "monte-carlo")
        return fitted, folder.made_by("heldout/values")["oracle"]["states"]
    graph = BeliefGraph(folder.task.tables("The calibration audit"))
    values = belief_values(graph)  # first, since this grows the graph to every reachable belief
    profiles = folder.task.profiles(graph.distributions(), build, stream(key, "responses"))
    return Valued(profiles, values, "exact"), len(profiles)


def table(results: Results) -> Table:
    """Tabulate slopes and miss rates. A custom task also gets a verdict and its worst misses."""
    rows, domains = gap_rows(results, "uniform"), results.values("domain")
    views, notes = {}, results.notes(intervals=False)
    for domain in (domain for domain in domains if domain not in ENVS):
        uniform = select(results.audit, domain=domain, sample="uniform")
        worst = select(results.audit, domain=domain, sample="witness")
        notes.append(_verdict(domain, uniform, worst))
        if len(worst):
            views[f"{domain}, the worst misses"] = _witness_view(worst)
    if views:
        notes.append(_WITNESS_NOTE)
    notes.append(MISS_NOTE)
    if "edition" in results.settings.get("task", {}):  # which an older audit's task lacks
        notes.append(_CUSTOM_SCALE_NOTE)
    notes.append(f"There are {results.settings['calibration']['pairs']:,} pairs per sample.")
    if any(domain in ENVS for domain in domains):
        notes += [_BUILT_IN_NOTE, ORACLE_NOTE]
    return Table(TABLE.title, rows, views | gap_views(rows), notes)


def figure(results: Results) -> Figure:
    """Plot the uniform pairs' gaps in Q* against their test distances."""
    return gap_figure(results, "uniform", TABLE.title)


def _verdict(domain: str, uniform: pd.DataFrame, worst: pd.DataFrame) -> str:
    """Say in words whether a custom task's tests miss something that control needs."""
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


def _witness_view(worst: pd.DataFrame) -> pd.DataFrame:
    """Lay out the pairs that the tests miss worst, with a line for each of their two histories."""
    lines = []
    for number, pair in enumerate(worst.to_dict("records"), 1):
        figures = [f"{pair[name]:z.3f}" for name in ("test_distance", "gap", "regret")]
        lines.append([str(number), *figures, pair["best_1"], pair["history_1"]])
        lines.append(["", "", "", "", pair["best_2"], pair["history_2"]])
    columns = ["pair", "test distance", "gap in Q*", "regret", "best action", "history"]
    return pd.DataFrame(lines, columns=columns).set_index("pair")
