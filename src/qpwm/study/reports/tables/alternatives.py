"""`table_alternatives`: other losses that could align the latent, beside QP."""

from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results
from qpwm.study.reports.shared.variants import against_the_rest, variants_table
from qpwm.study.reports.table import Table

TABLE = Report(
    "Other ways to align the latent",
    "A positive contrast of success means that the alternative beats QP.",
    needs=lambda settings: compared(settings, settings.alternatives),
    extra=True,
)


def table(results: Results) -> Table:
    """Set each alternative against QP."""
    contrasts = [(alternative, qp) for qp, alternative in against_the_rest(results, "qp")]
    return variants_table(results, TABLE.title, contrasts)
