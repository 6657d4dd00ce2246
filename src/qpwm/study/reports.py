"""Make a table or a figure from the files of a results folder."""

from pathlib import Path
from pkgutil import resolve_name

from qpwm.config import FOLDER
from qpwm.errors import QpwmError, nearest
from qpwm.store.files import forget_inputs
from qpwm.store.reports import load_results, load_rows, save_report
from qpwm.study.targets import COMPARISONS, REPORTS


def make_report(target: str, inputs: list[Path], out: Path, preset: str, replicates: int) -> None:
    if target in COMPARISONS:
        published = load_rows(FOLDER / "published.csv")
        forget_inputs()  # or the header would say where qpwm is installed
        ours = {path.stem: load_rows(path) for path in inputs if path.suffix == ".csv"}
        make = resolve_name(f"qpwm.reporting.{COMPARISONS[target]}")
        save_report(out, make(published, ours, preset), {"preset": preset})
    elif target in REPORTS:
        results = load_results(inputs, preset, replicates)
        make = resolve_name(f"qpwm.reporting.{REPORTS[target].function}")
        save_report(out, make(results), results.provenance())
    else:
        raise QpwmError(f"There is no '{target}'. {nearest(target, [*REPORTS, *COMPARISONS])}")
