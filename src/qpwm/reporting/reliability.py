"""`table_reliability`: whether a second build gives the same metric, and how well it embeds."""

import pandas as pd

from qpwm.reporting.results import Results
from qpwm.reporting.table import Table, exactly, pivot, row

_RELIABILITY = {
    "particle_vs_exact_r": "particles against exact, r",
    "particle_vs_exact_kl": "particles against exact, KL",
    "split_half_r": "split-half r",
    "smacof_stress": "SMACOF stress",
    "iqd_chance": "chance IQD",
}


def reliability_table(results: Results) -> Table:
    rows, sizes = levels(results, _RELIABILITY), results.settings["reliability"]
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


def levels(results: Results, quantities: dict[str, str]) -> pd.DataFrame:
    """From an audit with one row per domain, and a column for each quantity that it has."""
    return pd.DataFrame(
        row(quantity, own["domain"], "", "", exactly(own[quantity]))
        for quantity in quantities
        for own in results.audit.to_dict("records")
        if pd.notna(own.get(quantity))
    ).assign(**results.stamp())
