"""`table_better_tests`: methods trained on our tests that see rewards, and on the paper's."""

from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results
from qpwm.study.reports.shared.variants import against_parents, variants_table
from qpwm.study.reports.table import Table

TABLE = Report(
    "Training on the tests that see rewards",
    "A positive contrast means that better tests gave a better model; IQD is still against the "
    "paper's.",
    needs=lambda settings: compared(settings, settings.better_tests),
    extra=True,
)


def table(results: Results) -> Table:
    """Set each method on the tests that see rewards against itself on the paper's tests."""
    return variants_table(results, TABLE.title, against_parents(results))
