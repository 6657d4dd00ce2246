"""`table_selection`: the coefficient sweep, and what it chose."""

import pandas as pd

from qpwm.reporting.results import Results, select
from qpwm.reporting.table import Table, exactly, pivot, row

_MEAN = "mean of the domains"
_RULE = (
    "The final model's success on validation episodes of the id split is averaged over the tuning "
    "seeds, then equally over the domains. The best mean is selected, and a tie goes to the "
    "smallest coefficient. The selection holds for every domain, swept or not."
)


def selection_table(results: Results) -> Table:
    found = []
    for method, own in results.audit.groupby("condition", sort=False):
        chosen = own.loc[own["selected"], "coefficient"].iloc[0]
        found.append(row("selected_coefficient", "suite", method, "", exactly(chosen)))
        means = (
            own.groupby(["coefficient", "domain"], sort=False)["success"].mean().unstack(sort=False)
        )
        means.insert(0, _MEAN, means.mean(axis=1))
        for (coefficient, domain), success in means.sort_index().stack().items():
            figure = row("success", domain, method, "validation", exactly(success))
            found.append(figure | {"coefficient": coefficient})
    rows = pd.DataFrame(found).assign(
        **results.stamp(), swept_on=" ".join(results.values("domain"))
    )

    views = {"selected": pivot(select(rows, split=""), "condition", "quantity", digits=None)}
    for domain, own in select(rows, split="validation").groupby("domain", sort=False):
        labelled = own.assign(coefficient=[f"{c:g}" for c in own["coefficient"]])
        views[f"validation success, {domain}"] = pivot(labelled, "condition", "coefficient", 3)
    swept = f"Swept on {', '.join(results.values('domain'))}."
    return Table(
        "Coefficient selection", rows, views, [*results.notes(intervals=False), swept, _RULE]
    )
