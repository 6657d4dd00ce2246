"""`table_control_tests`: what the paper's tests miss, and what our tests that see rewards do."""

from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from qpwm.envs import fits_oracle
from qpwm.metrics.calibration import PRIMARY, miss_rate
from qpwm.streams import stream
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import Settings, as_json
from qpwm.study.controls.value_tests import with_control_tests
from qpwm.study.reports.declarations import Audit, Report, built_in_domains, from_audit
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import Table, exactly, pivot, row
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.calibration import all_pairs
from qpwm.tasks.settings import ResponseSettings


def _finite_domains(settings: Settings) -> list[str]:
    """Choose the study's built-in finite domains, or GridWorld if it has none."""
    return [name for name in built_in_domains(settings) if not fits_oracle(name)] or ["gridworld"]


AUDIT = Audit(arguments=lambda settings: [as_json(settings.responses), settings.data_seed])
TABLE = Report(
    "The tests that see rewards",
    "A miss rate counts only if it is far below the share of all pairs that differ, and rests on "
    "enough close pairs.",
    from_audit("control_tests", _finite_domains),
    extra=True,
)

_HEADINGS = {
    "miss_rate_scaled": "miss rate",
    "close_pairs": "close pairs",
    "close_share": "their share of all",
    "gap_share": "share that differ",
}
_NOTE = (
    f"Over all pairs of reachable beliefs. They are close within a test distance of {PRIMARY[0]}, "
    f"and differ if scaled Q* does by over {PRIMARY[1]}. The miss rate is the share of close pairs "
    "that differ. Tests that see nothing would score the last column, and tests that call every "
    "pair far apart would miss none, so read the rate with the number of close pairs."
)


def measure(data: Path, out: Path, responses: str, seed: int) -> None:
    """Measure the miss rates of both families of tests, from exact responses.

    RESPONSES is that config section as JSON.
    """
    build = parse_section(ResponseSettings, responses)
    exact = replace(build, exact=True)
    folder, key, rows = DataFolder(data), stream(seed, "calibration"), []
    for name, task in {"paper": folder.task, "control": with_control_tests(folder.task)}.items():
        distances, gaps, _ = all_pairs(task.valued_beliefs(exact, 0, 0, key))
        rate, close = miss_rate(distances, gaps, *PRIMARY)
        figures = rate, close, close / len(gaps), (gaps > PRIMARY[1]).mean()
        rows.append({"tests": name, **dict(zip(_HEADINGS, figures, strict=True))})
    made_by = folder.made_by("task") | {"data_seed": seed, "responses": asdict(build)}
    save_audit(out, pd.DataFrame(rows).assign(domain=made_by["domain"]), made_by, [])


def table(results: Results) -> Table:
    """Tabulate each family's miss rate beside its number of close pairs."""
    rows = pd.DataFrame(
        row(quantity, record["domain"], record["tests"], "", exactly(record[quantity]))
        for record in results.audit.to_dict("records")
        for quantity in _HEADINGS
    ).assign(**results.stamp())
    named = rows.assign(tests=rows["domain"] + ", " + rows["condition"]).replace(_HEADINGS)
    counts = rows["quantity"] == "close_pairs"
    view = pivot(named[counts], "tests", "quantity", 0).join(
        pivot(named[~counts], "tests", "quantity", 3)
    )
    return Table(TABLE.title, rows, {"on scaled Q*": view}, [*results.notes(), _NOTE])
