"""`table_architecture`: the methods on a model that has no decoder."""

from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results
from qpwm.study.reports.shared.variants import against_the_rest, variants_table
from qpwm.study.reports.table import Table

TABLE = Report(
    "The decoder-free architecture",
    "The paper's order is tdmpc-qp, then tdmpc-rnc, then tdmpc-value; qp is the usual model, for "
    "reference.",
    needs=lambda settings: compared(settings, settings.architecture),
)


def table(results: Results) -> Table:
    """Set QP on the decoder-free model against each of the other conditions."""
    return variants_table(results, TABLE.title, against_the_rest(results, "tdmpc-qp"))
