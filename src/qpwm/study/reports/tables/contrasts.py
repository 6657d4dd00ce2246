"""`figure_contrasts`: a forest plot of QP's lead over each other method."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.metrics.selection import SUCCESS
from qpwm.plotting import canvas
from qpwm.study.config.settings import Settings
from qpwm.study.reports.declarations import Needs, Report
from qpwm.study.reports.methods import FOCUS
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.forest_panels import draw_marks, name_lines
from qpwm.study.reports.shared.performance import QUANTITIES, focus_contrasts, suites
from qpwm.study.reports.style import BARS_NOTE, finish
from qpwm.study.workflow.layout import terminal_runs


def _needs(settings: Settings) -> Needs:
    """Ask for the runs of QP and of the study's other conditions, or of `base` if it has none."""
    others = [condition for condition in settings.conditions if condition != FOCUS] or ["base"]
    return Needs(terminal_runs(settings, settings.domains, [*others, FOCUS]))


FIGURE = Report(
    "QP against each method",
    "Each mark is QP's success minus another method's on the same episodes; a bar that crosses 0 "
    "leaves open which is ahead. These are the paper's plain intervals, which are too narrow over "
    "few seeds: table_leads has wider ones.",
    _needs,
)


def figure(results: Results) -> Figure:
    """Draw QP's leads in each domain and over the suite, with a panel for each split."""
    domains, splits = results.values("domain"), results.values("split")
    by_success = {name: [name] for name in domains if results.measure(name) == SUCCESS}
    # Returns differ in their units, so each such task has a row of panels to itself.
    blocks = [{name: [name]} for name in domains if name not in by_success]
    if by_success:
        widest_suite = dict(list(suites(results).items())[:1])
        blocks.insert(0, by_success | widest_suite)
    others = [name for name in results.values("condition") if name != FOCUS]
    heights = [1.2 + len(lines) * (0.2 + 0.1 * len(others)) for lines in blocks]
    drawn, panels = canvas(len(blocks), len(splits), float(np.mean(heights)))
    panels[0, 0].get_gridspec().set_height_ratios(heights)
    for lines, block_panels in zip(blocks, panels, strict=True):
        _draw_block(results, lines, others, block_panels)
    return finish(drawn, results, f"Paired contrasts: right of 0, {FOCUS} is ahead", BARS_NOTE)


def _draw_block(
    results: Results, lines: dict[str, list[str]], others: list[str], panels: np.ndarray
) -> None:
    """Fill one row of panels on a shared scale. Each line is the mean over its list of domains."""
    measure = results.measure(next(iter(lines)))
    rows = pd.DataFrame(
        lead for name, domains in lines.items() for lead in focus_contrasts(results, name, domains)
    )
    for split, axes in zip(results.values("split"), panels, strict=True):
        for number, other in enumerate(others):
            leads = select(rows, quantity=QUANTITIES[measure].contrast, second=other, split=split)
            heights = np.array([list(lines).index(name) for name in leads["domain"]])
            offset = 0.7 * ((number + 0.5) / len(others) - 0.5)
            draw_marks(axes, leads, heights + offset, other, f"{FOCUS} minus {other}")
        unit = "success (points)" if measure == SUCCESS else "return"
        axes.locator_params(axis="x", nbins=6)
        axes.axvline(0, color="black", lw=0.7)
        axes.set(title=split, xlabel=f"lead in {unit}")
    limits = [axes.get_xlim() for axes in panels]
    for axes in panels:
        axes.set_xlim(np.min(limits), np.max(limits))
    name_lines(panels, list(lines))
