"""`table_spurious`: how the spurious coordinates relate to the tag and to the values."""

from pathlib import Path

import pandas as pd

from qpwm.study.controls.spurious import (
    CANDIDATES,
    KEPT,
    MAX_VALUE_RHO,
    MIN_TAG_RHO,
    Statistics,
    select_coordinates,
    validation,
)
from qpwm.study.reports.declarations import Audit, Report, domains_among, from_audit
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import Table, pivot
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder

AUDIT = Audit(
    stores=lambda domain: [
        "train/histories",
        "train/profiles",
        "heldout/histories",
        "heldout/profiles",
    ]
)
TABLE = Report(
    "Validation of the spurious coordinates",
    "They are a fair control if they follow the tag and not the optimal values.",
    from_audit("spurious", domains_among("gridworld", added=False)),
)

_HEADINGS = {
    "spurious_qualified": f"statistics that qualify, of {CANDIDATES:,}",
    "spurious_tag_rho_median": "rho with the tag, median",
    "spurious_tag_share_above": f"rho with the tag, share above {MIN_TAG_RHO}",
    "spurious_q_rho_median": "largest rho with an action's Q*, median",
    "spurious_q_rho_p95": "largest rho with an action's Q*, 95th percentile",
    "spurious_q_share_below": "largest rho with an action's Q*, share below 0.1",
}


def measure(data: Path, out: Path) -> None:
    """Select the spurious coordinates on training histories, and check them on held-out ones."""
    folder, parts = DataFolder(data), {}
    folder.task.tables("Selecting spurious coordinates")
    made_by = folder.made_by("train/profiles")
    for part in ("train", "heldout"):
        values = folder.task.action_values(folder.histories(part)).values
        parts[part] = Statistics(folder.profiles(part), made_by["data_seed"], part), values
    chosen, (statistics, values) = select_coordinates(*parts["train"]), parts["heldout"]
    found = validation(statistics[chosen.which], statistics.tags, values)
    record = {"domain": made_by["domain"], "spurious_qualified": chosen.qualified, **found}
    save_audit(out, pd.DataFrame([record]), made_by, [])


def table(results: Results) -> Table:
    """Tabulate how the kept coordinates correlate with the tag, and with the optimal values."""
    rows = results.audit_rows(_HEADINGS)
    view = pivot(rows.replace({"quantity": _HEADINGS}), "quantity", "domain", digits=None)
    note = (
        f"On training histories a statistic qualifies with rho below {MAX_VALUE_RHO} against the "
        f"best action's Q* and above {MIN_TAG_RHO} against the tag. The {KEPT} least "
        "correlated with any action's Q* are kept. "
        "The other rows are of those, on held-out histories. rho is Spearman's, without its sign. "
        "The tag is added to the statistics on purpose, so that association is by construction."
    )
    return Table(TABLE.title, rows, {"coordinates": view}, [*results.notes(), note])
