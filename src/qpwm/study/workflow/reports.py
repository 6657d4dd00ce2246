"""Make a table or a figure from the files of a results folder."""

from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
from matplotlib.figure import Figure

from qpwm.errors import QpwmError, nearest
from qpwm.storage.files import forget_inputs
from qpwm.study.config.loading import FOLDER
from qpwm.study.reports.files import load_results, load_rows, save_report
from qpwm.study.reports.results import Results
from qpwm.study.reports.style import finish
from qpwm.study.reports.table import COLUMNS, Table
from qpwm.study.workflow.targets import COMPARISONS, REPORTS


def make_report(target: str, inputs: list[Path], out: Path, preset: str, replicates: int) -> None:
    if target in COMPARISONS:
        published = load_rows(FOLDER / "published.csv")
        forget_inputs()  # or the header would say where qpwm is installed
        ours = {path.stem: load_rows(path) for path in inputs if path.suffix == ".csv"}
        make = resolve_name(f"qpwm.{COMPARISONS[target]}")
        save_report(out, make(published, ours, preset), {"preset": preset})
    elif target in REPORTS:
        results = load_results(inputs, preset, replicates, REPORTS[target].varying)
        make = resolve_name(f"qpwm.{REPORTS[target].function}")
        blank = results.inapplicable and results.audit.empty
        save_report(out, _blank(target, results) if blank else make(results), results.provenance())
    else:
        raise QpwmError(f"There is no '{target}'. {nearest(target, [*REPORTS, *COMPARISONS])}")


def _blank(target: str, results: Results) -> Table | Figure:
    """For an audit that suits none of the study's tasks."""
    if target.startswith("table_"):
        return Table(target, pd.DataFrame(columns=COLUMNS), {}, results.notes())
    return finish(Figure(figsize=(7, 1.2), layout="constrained"), results, target)
