"""`table_spurious`: how the spurious coordinates relate to the tag and to the values."""

from qpwm.analysis.spurious import CANDIDATES, KEPT, MAX_VALUE_RHO, MIN_TAG_RHO
from qpwm.reporting.reliability import levels
from qpwm.reporting.results import Results
from qpwm.reporting.table import Table, pivot

_SPURIOUS = {
    "spurious_qualified": f"statistics that qualify, of {CANDIDATES:,}",
    "spurious_tag_rho_median": "rho with the tag, median",
    "spurious_tag_share_above": f"rho with the tag, share above {MIN_TAG_RHO}",
    "spurious_q_rho_median": "largest rho with an action's Q*, median",
    "spurious_q_rho_p95": "largest rho with an action's Q*, 95th percentile",
    "spurious_q_share_below": "largest rho with an action's Q*, share below 0.1",
}


def spurious_table(results: Results) -> Table:
    rows = levels(results, _SPURIOUS)
    view = pivot(rows.replace({"quantity": _SPURIOUS}), "quantity", "domain", digits=None)
    note = (
        f"On training histories a statistic qualifies with rho below {MAX_VALUE_RHO} against the "
        f"best action's Q* and above {MIN_TAG_RHO} against the tag. The {KEPT} least "
        "correlated with any action's Q* are kept. "
        "The other rows are of those, on held-out histories. rho is Spearman's, without its sign. "
        "The tag is added to the statistics on purpose, so that association is by construction."
    )
    return Table(
        "Validation of the spurious coordinates",
        rows,
        {"coordinates": view},
        [*results.notes(), note],
    )
