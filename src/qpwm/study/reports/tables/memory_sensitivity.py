"""`table_memory_sensitivity`: the memory audit of the KL sweep's models."""

from dataclasses import replace

import pandas as pd

from qpwm.study.config.settings import Settings
from qpwm.study.reports.declarations import (
    Audit,
    Report,
    domains_among,
    from_audit,
    heldout,
    memory_arguments,
)
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import Table, pivot
from qpwm.study.reports.tables import memory
from qpwm.study.workflow.layout import Run, sensitivity_runs


def _swept_runs(settings: Settings, domain: str) -> list[Run]:
    """List the KL sweep's runs of the memory audit's conditions, on a domain."""
    sweep = replace(settings.sensitivity, domain=domain)
    conditions = settings.memory.conditions
    return sensitivity_runs(replace(settings, conditions=conditions, sensitivity=sweep))


AUDIT = Audit(heldout("pairs"), _swept_runs, memory_arguments)
TABLE = Report(
    "Memory of the cue in imagination, by KL weight",
    "If the change has another sign at another weight, forgetting depends on that weight.",
    from_audit("memory_sensitivity", domains_among("gridworld", added=False)),
)

measure = memory.measure


def table(results: Results) -> Table:
    """Tabulate the first and the last depth, and the change between them, at each KL weight."""
    depths = results.audit["depth"]
    ends = results.audit[depths.isin([depths.min(), depths.max()])]
    rows = pd.DataFrame(
        found | {"kl_weight": weight}
        for weight, at_weight in ends.groupby("kl_weight")
        for found in memory.depth_rows(results, at_weight)
    ).assign(**results.stamp())
    views = {
        f"{name}, KL weight {weight:g}": pivot(cells, "depth", "quantity", digits=3)
        for (name, weight), cells in memory.for_reading(rows).groupby(["condition", "kl_weight"])
    }
    return Table(TABLE.title, rows.drop(columns="line"), views, memory.notes(results))
