"""`table_selection`: the coefficient sweep, and what it chose."""

import pandas as pd

from qpwm.metrics.selection import (
    FINAL,
    RETURN,
    SUCCESS,
    best_candidate,
    candidate_scores,
    measure_of,
)
from qpwm.study.config.settings import Settings
from qpwm.study.reports.declarations import Needs, Report
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.table import Row, Table, exactly, pivot, row


def _needs(settings: Settings) -> Needs:
    """Ask for the sweep of every method that the main comparison or a wanted extra trains."""
    from qpwm.study.workflow.targets import is_wanted  # which imports the registry

    conditions = list(settings.conditions)
    for extra in ("alternatives", "aligned_controls", "better_tests", "encoders"):
        if is_wanted(settings, f"table_{extra}"):
            conditions += getattr(settings, extra).conditions
    methods = [method for name in conditions if (method := settings.definitions[name].selected_as)]
    return Needs(selections=list(dict.fromkeys(methods or settings.selection.published)))


TABLE = Report(
    "Coefficient selection",
    "Each method trains at the coefficient with its best mean on validation episodes; a flat row "
    "means that the choice is mostly noise.",
    _needs,
)

_MEAN, _SCALED = "mean of the domains", "scaled_return"
_SCORES = {"final": "The final model's success", "area": "The snapshots' mean success"}
_RULE = (
    " on validation episodes of the id split is averaged over the tuning "
    "seeds, then equally over the tasks. The best mean is selected, and a tie goes to the "
    "smallest coefficient. The selection holds for every task, swept or not."
)


def table(results: Results) -> Table:
    """Tabulate each method's chosen coefficient, and every candidate's validation score."""
    by = results.settings.get("selected_by", "final")
    quantities = {
        domain: SUCCESS if measure_of(scores) == SUCCESS else _SCALED
        for domain, scores in results.audit.groupby("domain")
    }
    quantities[_MEAN] = SUCCESS if _SCALED not in quantities.values() else "score"
    found, edges = list[Row](), []
    for method, sweep in results.audit.groupby("condition", sort=False):
        chosen = sweep.loc[sweep["selected"], "coefficient"].iloc[0]
        found.append(row("selected_coefficient", "suite", method, "", exactly(chosen)))
        if by == "area":
            finals = sweep.assign(**{name: sweep.get(FINAL + name) for name in (SUCCESS, RETURN)})
            papers_choice = best_candidate(candidate_scores(finals).mean(axis=1).to_dict())
            found.append(row("by_final_success", "suite", method, "", exactly(papers_choice)))
        if chosen > 0 and chosen in (sweep["coefficient"].min(), sweep["coefficient"].max()):
            edges.append(method)
        means = candidate_scores(sweep)
        means.insert(0, _MEAN, means.mean(axis=1))
        for (coefficient, domain), score in means.sort_index().stack().items():
            candidate = row(quantities[domain], domain, method, "validation", exactly(score))
            found.append(candidate | {"coefficient": coefficient})
    rows = pd.DataFrame(found).assign(
        **results.stamp(), swept_on=" ".join(results.values("domain"))
    )

    views = {"selected": pivot(select(rows, split=""), "condition", "quantity", digits=None)}
    for domain, cells in select(rows, split="validation").groupby("domain", sort=False):
        cells = cells.sort_values("coefficient", kind="stable")
        labelled = cells.assign(coefficient=cells["coefficient"].map("{:g}".format))
        views[f"validation {quantities[domain].replace('_', ' ')}, {domain}"] = pivot(
            labelled, "condition", "coefficient", 3
        ).loc[results.values("condition")]
    swept = f"Swept on {', '.join(results.values('domain'))}."
    notes = [*results.notes(intervals=False), swept, _SCORES[by] + _RULE]
    if by == "area":
        notes.append("That rule is ours. by_final_success is the paper's choice from this grid.")
    if edges:
        notes.append(f"Chosen at an edge of the grid, so not shown to be best: {', '.join(edges)}.")
    if _SCALED in quantities.values():
        notes.append(
            "Without a success, return is used, from 0 for the worst candidate to 1 for the best."
        )
    return Table(TABLE.title, rows, views, notes)
