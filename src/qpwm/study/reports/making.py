"""Make one table or figure from the files of a results folder."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from qpwm.errors import QpwmError, nearest
from qpwm.storage.files import forget_inputs
from qpwm.study.config.loading import PUBLISHED
from qpwm.study.reports.declarations import Report
from qpwm.study.reports.files import load_results, load_rows, save_report
from qpwm.study.reports.registry import REPORTS, function_of
from qpwm.study.reports.results import Results
from qpwm.study.reports.style import finish
from qpwm.study.reports.table import COLUMNS, Table
from qpwm.study.storage.costs import load_costs


def make_report(target: str, inputs: list[Path], out: Path, preset: str, replicates: int) -> None:
    """Load a target's inputs, call its module's function, and save every format beside `out`."""
    if target not in REPORTS:
        raise QpwmError(f"There is no '{target}'. {nearest(target, REPORTS)}")
    report = REPORTS[target]
    make = function_of(report.module, report.kind)
    if report.source == "measurements":
        results = load_results(inputs, preset, replicates, report.varying)
        suits_no_task = results.inapplicable and results.audit.empty
        made = _placeholder(report, results) if suits_no_task else make(results)
        save_report(out, made, results.provenance())
    elif report.source == "data":
        table = make([path.parent for path in inputs if path.stem == "task"], preset)
        data_seed = int(table.rows["data_seed"].iloc[0])
        save_report(out, table, {"preset": preset, "data_seed": data_seed})
    elif report.source == "benchmarks":
        save_report(out, make(load_costs(out.absolute().parents[1]), preset), {"preset": preset})
    else:
        published = load_rows(PUBLISHED)
        forget_inputs()  # or the header would say where qpwm is installed
        tables = {path.stem: load_rows(path) for path in inputs if path.suffix == ".csv"}
        save_report(out, make(published, tables, preset), {"preset": preset})


def _placeholder(report: Report, results: Results) -> Table | Figure:
    """Make an empty table or figure, whose notes say why its audit suits none of the tasks."""
    if report.kind == "table":
        return Table(report.title, pd.DataFrame(columns=COLUMNS), {}, results.notes())
    return finish(Figure(figsize=(7, 1.2), layout="constrained"), results, report.title)
