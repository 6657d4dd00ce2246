"""`table_encoders`: methods with a convolutional encoder, and with the dense one."""

from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results
from qpwm.study.reports.shared.variants import against_parents, variants_table
from qpwm.study.reports.table import Table

TABLE = Report(
    "A convolutional encoder",
    "A contrast near 0 means that the visual results do not hang on the dense encoder.",
    needs=lambda settings: compared(settings, settings.encoders),
    extra=True,
)


def table(results: Results) -> Table:
    """Set each method with the convolutional encoder against itself with the dense one."""
    return variants_table(results, TABLE.title, against_parents(results))
