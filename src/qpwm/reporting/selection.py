"""`table_selection`: the coefficient sweep, and what it chose."""

import pandas as pd

from qpwm.metrics.selection import SUCCESS, candidate_scores, measure_of
from qpwm.reporting.results import Results, select
from qpwm.reporting.table import Table, exactly, pivot, row

_MEAN, _SCALED = "mean of the domains", "scaled_return"
_RULE = (
    "The final model's success on validation episodes of the id split is averaged over the tuning "
    "seeds, then equally over the domains. The best mean is selected, and a tie goes to the "
    "smallest coefficient. The selection holds for every domain, swept or not."
)


def selection_table(results: Results) -> Table:
    found, by_domain = [], results.audit.groupby("domain")
    quantities = {d: SUCCESS if measure_of(own) == SUCCESS else _SCALED for d, own in by_domain}
    quantities[_MEAN] = SUCCESS if _SCALED not in quantities.values() else "score"
    for method, own in results.audit.groupby("condition", sort=False):
        chosen = own.loc[own["selected"], "coefficient"].iloc[0]
        found.append(row("selected_coefficient", "suite", method, "", exactly(chosen)))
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
        labelled = own.assign(coefficient=[f"{c:g}" for c in own["coefficient"]])
        views[f"validation {quantities[domain].replace('_', ' ')}, {domain}"] = pivot(
            labelled, "condition", "coefficient", 3
        )
    swept = f"Swept on {', '.join(results.values('domain'))}."
    notes = [*results.notes(intervals=False), swept, _RULE]
    if _SCALED in quantities.values():
        notes.append(
            "Without a success, return is used, from 0 for the worst candidate to 1 for the best."
        )
    return Table("Coefficient selection", rows, views, notes)
