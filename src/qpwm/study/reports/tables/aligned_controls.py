"""`table_aligned_controls`: the paper's controls, applied to qp-stress."""

from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results
from qpwm.study.reports.shared.variants import against_parents, variants_table
from qpwm.study.reports.table import Table

TABLE = Report(
    "Controls of the objective that aligns",
    "A control that loses alignment and success together shows that the targets' content mattered.",
    needs=lambda settings: compared(settings, settings.aligned_controls),
    extra=True,
)


def table(results: Results) -> Table:
    """Set each control against qp-stress."""
    return variants_table(results, TABLE.title, against_parents(results))
