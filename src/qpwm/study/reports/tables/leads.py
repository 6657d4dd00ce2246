"""`table_leads`: every method against every other, by task and with each task left out."""

from qpwm.study.config.settings import Settings
from qpwm.study.reports.declarations import Needs, Report, built_in_domains, compared
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.leads import ALL_TASKS, LEAD, Case, lead_rows
from qpwm.study.reports.table import Table, pivot


def _needs(settings: Settings) -> Needs:
    """Ask for the main runs, and for the graded shifts if the study plays them."""
    from qpwm.study.workflow.targets import is_wanted  # which imports the registry

    graded = built_in_domains(settings) if is_wanted(settings, "table_severity") else []
    return compared(settings)._replace(audit="severity", audited=graded)


TABLE = Report(
    "Each method against each other",
    "The second and last answers come from these leads, whose intervals are widened as the "
    "verdicts' are.",
    _needs,
)
_NOTE = (
    "A lead is the first method's success minus the second's, in points, on the same episodes. "
    "Curve area is the mean over snapshots on id. A mean over tasks weighs them equally, and tasks "
    "that define no success are left out. Brackets are 95% intervals, widened for the number of "
    "seeds but not for the number of contrasts. The CSV has every pair, and each mean without "
    "each of its tasks."
)


def table(results: Results) -> Table:
    """Tabulate all leads. The views show those over all tasks, and those over `base` by task."""
    cases = [Case(task) for task in results.values("domain")]
    rows = lead_rows(results, cases).assign(**results.stamp())
    leads, views = select(rows, quantity=LEAD), {}
    if len(pooled := select(leads, pool=ALL_TASKS, left_out="")):
        views[ALL_TASKS] = pivot(pooled, "condition", "split", 1)
    for measure, cells in select(leads, pool="", second="base").groupby("split", sort=False):
        views[f"{measure}, by task"] = pivot(cells, "domain", "condition", 1)
    return Table(TABLE.title, rows, views, [*results.notes(), _NOTE])
