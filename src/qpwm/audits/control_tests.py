"""`table_control_tests`: what a built-in task's tests miss, without and with the plans."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from qpwm.config.loading import parse_section
from qpwm.config.settings import ResponseSettings
from qpwm.io.audits import save_audit
from qpwm.io.data import DataFolder
from qpwm.metrics.calibration import PRIMARY, miss_rate
from qpwm.reporting.results import Results
from qpwm.reporting.table import Table, exactly, pivot, row
from qpwm.streams import stream
from qpwm.tasks.calibration import sampled_pairs
from qpwm.tasks.tabular.beliefs import BeliefGraph
from qpwm.tasks.tabular.oracle import belief_values
from qpwm.tasks.tabular.plans import and_plans, plans_beside
from qpwm.tasks.tabular.task import TabularTask
from qpwm.tasks.values import Valued

_HEADINGS = {
    "miss_rate_scaled": "miss rate",
    "close_share": "pairs that are close",
    "gap_share": "pairs that differ",
}
_NOTE = (
    f"Pairs are of reachable beliefs. They are close within a test distance of {PRIMARY[0]}, and "
    f"differ if scaled Q* does by over {PRIMARY[1]}. The miss rate is the share of close pairs "
    "that differ; tests that see nothing would score the last column. control adds our plans."
)


def measure(data: Path, out: Path, pairs: int, responses: str, seed: int) -> None:
    """Both families' miss rates on the same PAIRS. RESPONSES is that config section as JSON."""
    folder, key = DataFolder(data), stream(seed, "calibration")
    task, build = cast("TabularTask", folder.task), parse_section(ResponseSettings, responses)
    solved = belief_values(graph := BeliefGraph(task.simulator))
    beliefs, rows = graph.distributions(), []
    plain = task.profiles(beliefs, replace(build, exact=True), key)
    planned = and_plans(plain, beliefs, plans_beside(task.simulator, task.tests))
    for name, profiles in {"paper": plain, "control": planned}.items():
        found = sampled_pairs(Valued(profiles, solved, "exact"), np.arange(len(plain)), pairs, key)
        distances, gaps = np.asarray(found["test_distance"]), np.asarray(found["scaled_gap"])
        rate, close = miss_rate(distances, gaps, *PRIMARY)
        figures = rate, close / len(gaps), np.mean(gaps > PRIMARY[1])
        rows.append({"tests": name, **dict(zip(_HEADINGS, figures, strict=True))})
    made_by = folder.made_by("task") | {"data_seed": seed, "responses": asdict(build)}
    frame = pd.DataFrame(rows).assign(domain=made_by["domain"])
    save_audit(out, frame, made_by | {"calibration": {"pairs": pairs}}, [])


def table(results: Results) -> Table:
    rows = pd.DataFrame(
        row(quantity, own["domain"], own["tests"], "", exactly(own[quantity]))
        for own in results.audit.to_dict("records")
        for quantity in _HEADINGS
    ).assign(**results.stamp())
    named = rows.assign(tests=rows["domain"] + ", " + rows["condition"]).replace(_HEADINGS)
    views = {"on scaled Q*": pivot(named, "tests", "quantity", 3)}
    return Table("The tests that see rewards", rows, views, [*results.notes(), _NOTE])
