"""`table_target_fit`, `table_reliability` and `table_spurious`."""

import pandas as pd

from qpwm.analysis.spurious import CANDIDATES, KEPT, MAX_VALUE_RHO, MIN_TAG_RHO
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
]
_RELIABILITY = {
    "particle_vs_exact_r": "particles against exact, r",
    "particle_vs_exact_kl": "particles against exact, KL",
    "split_half_r": "split-half r",
    "smacof_stress": "SMACOF stress",
}
_SPURIOUS = {
    "spurious_qualified": f"statistics that qualify, of {CANDIDATES:,}",
    "spurious_tag_rho_median": "rho with the tag, median",
    "spurious_tag_share_above": f"rho with the tag, share above {MIN_TAG_RHO}",
    "spurious_q_rho_median": "largest rho with an action's Q*, median",
    "spurious_q_rho_p95": "largest rho with an action's Q*, 95th percentile",
    "spurious_q_share_below": "largest rho with an action's Q*, share below 0.1",
}


def target_fit_table(results: Results) -> Table:
    (domain,), audit, found = results.values("domain"), results.audit, []
    for quantity, (method, _, reference, column) in _FITS.items():
        fit = results.mean(select(audit, condition=method), quantity)
        found.append(row(quantity, domain, method, "", fit))
        if reference:
            found.append(row(quantity, domain, reference, "", exactly(audit[column].iloc[0])))
    iqd = {name: results.matched(select(audit, condition=name), "iqd") for name in ("md", "qp")}
    found += [row("iqd", domain, name, "", results.interval(own)) for name, own in iqd.items()]
    gap = results.interval(iqd["md"] - iqd["qp"])
    rows = pd.DataFrame([*found, row("iqd_difference", domain, "md-minus-qp", "", gap)])

    headings = {quantity: fit[1] for quantity, fit in _FITS.items()}
    measures = rows["quantity"].replace(headings | {"iqd": "IQD", "iqd_difference": "IQD"})
    view = pivot(rows.assign(measure=measures + ": " + rows["condition"]), "measure", "domain", 3)
    notes = results.notes() + _FIT_NOTES
    return Table(
        "Fit to each method's own target", rows.assign(**results.stamp()), {domain: view}, notes
    )


def reliability_table(results: Results) -> Table:
    rows, sizes = _levels(results, _RELIABILITY), results.settings["reliability"]
    view = pivot(rows.replace({"quantity": _RELIABILITY}), "domain", "quantity", digits=4)
    notes = [
        f"A fresh filter of {sizes['particles']:,} particles and fresh rollouts estimate the "
        "held-out pairs' test distances again. r is Pearson's correlation with the stored ones: "
        "from exact inference, or in split-half from another filter. KL is the mean of "
        "KL(particles, exact) in nats.",
        f"SMACOF embeds all held-out histories in {sizes['dimensions']} dimensions. The best of "
        f"{sizes['restarts']} restarts is scored as IQD is, on the same pairs. It is a reference, "
        "not a lower bound.",
    ]
    return Table(
        "Reliability of the test metric",
        rows,
        {"held-out histories": view},
        results.notes() + notes,
    )


def spurious_table(results: Results) -> Table:
    rows = _levels(results, _SPURIOUS)
    view = pivot(rows.replace({"quantity": _SPURIOUS}), "quantity", "domain", digits=None)
    note = (
        f"On training histories a statistic qualifies with rho below {MAX_VALUE_RHO} against the "
        f"best action's Q* and above {MIN_TAG_RHO} against the tag. The {KEPT} least "
        "correlated with any action's Q* are kept. "
        "The other rows are of those, on held-out histories. rho is Spearman's, without its sign. "
        "The tag is added to the statistics on purpose, so that association is by construction."
    )
    return Table(
        "Validation of the spurious coordinates",
        rows,
        {"coordinates": view},
        [*results.notes(), note],
    )


def _levels(results: Results, quantities: dict[str, str]) -> pd.DataFrame:
    """From an audit with one row per domain, and a column for each quantity that it has."""
    return pd.DataFrame(
        row(quantity, own["domain"], "", "", exactly(own[quantity]))
        for quantity in quantities
        for own in results.audit.to_dict("records")
        if pd.notna(own.get(quantity))
    ).assign(**results.stamp())
