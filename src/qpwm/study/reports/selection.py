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
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.table import Table, exactly, pivot, row

_MEAN, _SCALED = "mean of the domains", "scaled_return"
_SCORES = {"final": "The final model's success", "area": "The snapshots' mean success"}
_RULE = (
    " on validation episodes of the id split is averaged over the tuning "
    "seeds, then equally over the domains. The best mean is selected, and a tie goes to the "
    "smallest coefficient. The selection holds for every domain, swept or not."
)


def selection_table(results: Results) -> Table:
    found, edges, by_domain = [], [], results.audit.groupby("domain")
    by = results.settings.get("selected_by", "final")
    quantities = {d: SUCCESS if measure_of(own) == SUCCESS else _SCALED for d, own in by_domain}
    quantities[_MEAN] = SUCCESS if _SCALED not in quantities.values() else "score"
    for method, own in results.audit.groupby("condition", sort=False):
        chosen = own.loc[own["selected"], "coefficient"].iloc[0]
        found.append(row("selected_coefficient", "suite", method, "", exactly(chosen)))
        if by == "area":
            finals = own.assign(**{name: own.get(FINAL + name) for name in (SUCCESS, RETURN)})
            other = best_candidate(candidate_scores(finals).mean(axis=1).to_dict())
            found.append(row("by_final_success", "suite", method, "", exactly(other)))
        edges += [method] * (chosen > 0 and chosen in own["coefficient"].agg(["min", "max"]).array)
        means = candidate_scores(own)
        means.insert(0, _MEAN, means.mean(axis=1))
        for (coefficient, domain), success in means.sort_index().stack().items():
            figure = row(quantities[domain], domain, method, "validation", exactly(success))
            found.append(figure | {"coefficient": coefficient})
    rows = pd.DataFrame(found).assign(
        **results.stamp(), swept_on=" ".join(results.values("domain"))
    )

    views = {"selected": pivot(select(rows, split=""), "condition", "quantity", digits=None)}
    for domain, own in select(rows, split="validation").groupby("domain", sort=False):
        own = own.sort_values("coefficient", kind="stable")
        labelled = own.assign(coefficient=[f"{c:g}" for c in own["coefficient"]])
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
    return Table("Coefficient selection", rows, views, notes)
