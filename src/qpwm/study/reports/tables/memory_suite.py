"""`table_memory_suite` and its figure: the memory audit in every domain with a cue."""

from dataclasses import replace

from qpwm.study.config.suite import WITH_CUE
from qpwm.study.reports.declarations import Report, domains_among, from_audit
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import Table
from qpwm.study.reports.tables import memory

TABLE = Report(
    "Memory by depth, in every task with a cue",
    "The last row of each is the paired change from the first step to the last.",
    from_audit("memory", domains_among(*WITH_CUE)),
    extra=True,
)
FIGURE = Report(
    "The cue in imagination, in every task with one",
    "Read each row as GridWorld's above.",
    TABLE.needs,
    extra=True,
)

figure = memory.figure


def table(results: Results) -> Table:
    """Make `table_memory` of these domains, under this table's title."""
    return replace(memory.table(results), title=TABLE.title)
