"""`table_target_fit`: how well each auxiliary head fits its own target."""

import pandas as pd

from qpwm.reporting import chance
from qpwm.reporting.results import Results, select
from qpwm.reporting.table import Table, exactly, pivot, row

# quantity: (method, heading, reference, the reference's column)
_FITS = {
    "response_tv": ("tr", "total variation from the response", "split-half", "split_half_tv"),
    "decode_rmse": ("md", "RMSE of the decoded distance", "constant", "constant_rmse"),
    "decode_rho": ("md", "Spearman's rho of the decoded distance", "", ""),
    "posterior_nll": ("bds", "NLL of the posterior, in nats", "prior", "prior_nll"),
}
_FIT_NOTES = [
    "All on held-out histories. Brackets are 95% bootstrap intervals over seeds; the IQD "
    "difference is paired.",
    "split-half compares two independent builds with half of the rollouts each. constant and prior "
    "are the best single distance and the best single Gaussian for these histories. The NLL is a "
    "log density over coordinates scaled to [-1, 1], and can be negative.",
    chance.NOTE,
]


def target_fit_table(results: Results) -> Table:
    (domain,), audit, found = results.values("domain"), results.audit, []
    for quantity, (method, _, reference, column) in _FITS.items():
        fit = results.mean(select(audit, condition=method), quantity)
        found.append(row(quantity, domain, method, "", fit))
        if reference:
            found.append(row(quantity, domain, reference, "", exactly(audit[column].iloc[0])))
    iqd = {name: results.matched(select(audit, condition=name), "iqd") for name in ("md", "qp")}
    for name in iqd:
        found += chance.iqd_rows(results, select(audit, condition=name), domain, name)
    gap = results.interval(iqd["md"] - iqd["qp"])
    rows = pd.DataFrame([*found, row("iqd_difference", domain, "md-minus-qp", "", gap)])

    headings = {quantity: fit[1] for quantity, fit in _FITS.items()}
    measures = rows["quantity"].replace(headings | chance.HEADINGS | {"iqd_difference": "IQD"})
    view = pivot(rows.assign(measure=measures + ": " + rows["condition"]), "measure", "domain", 3)
    notes = results.notes() + _FIT_NOTES
    return Table(
        "Fit to each method's own target", rows.assign(**results.stamp()), {domain: view}, notes
    )
