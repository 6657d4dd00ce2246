"""`table_controls` and `figure_controls`: the paper's controls beside the methods they vary."""

import numpy as np
from matplotlib.figure import Figure

from qpwm.metrics.selection import SUCCESS
from qpwm.plotting import canvas
from qpwm.study.claims.claims import CORRUPTIONS
from qpwm.study.reports.declarations import Report, compared
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.chance import mark_chance
from qpwm.study.reports.shared.forest_panels import draw_marks, name_lines
from qpwm.study.reports.shared.performance import QUANTITIES
from qpwm.study.reports.shared.variants import against_parents, variant_rows, variants_table
from qpwm.study.reports.style import BARS_NOTE, finish
from qpwm.study.reports.table import Table

TABLE = Report(
    "Controls",
    "A contrast is the first condition minus the second, and alignment shows whether a control "
    "moved the latent at all.",
    needs=lambda settings: compared(settings, settings.controls),
)
FIGURE = Report(
    "Each control beside its method",
    "A hollow mark far from the filled one of its colour shows that the changed part mattered.",
    TABLE.needs,
)


def table(results: Results) -> Table:
    """Set each control against its method, and the corrupted targets against each other."""
    in_order = [pair for pair in CORRUPTIONS if set(pair) <= set(results.conditions)]
    return variants_table(results, TABLE.title, [*against_parents(results), *in_order])


def figure(results: Results) -> Figure:
    """Draw a forest plot of every condition, with a panel for each split and one for IQD."""
    domains, splits, names = (results.values(key) for key in ("domain", "split", "condition"))
    rows, parents = variant_rows(results, []), dict(against_parents(results))
    drawn, panels = canvas(len(domains), len(splits) + 1, 1.2 + 0.24 * len(names))
    for domain, domain_panels in zip(domains, panels, strict=True):
        level = QUANTITIES[results.measure(domain)].level
        for split, axes in zip([*splits, ""], domain_panels, strict=True):
            cells = select(rows, domain=domain, split=split, quantity=level if split else "iqd")
            for line, name in enumerate(names):
                method, label = (parents[name], None) if name in parents else (name, name)
                draw_marks(axes, select(cells, condition=name), np.array([line]), method, label)
            axes.set(title=f"{domain}, {split or 'latent'}", xlabel=level if split else "IQD")
            if level == SUCCESS or not split:
                axes.set_xlim(-0.04, 1.04)
        mark_chance(domain_panels[-1], select(results.diagnostics, domain=domain), vertical=True)
        name_lines(domain_panels, names)
    return finish(drawn, results, "Controls (hollow) and the methods that they vary", BARS_NOTE)
