"""`table_isolation`: the audit of appendix B.2."""

from collections.abc import Mapping

import pandas as pd

from qpwm.analysis.isolation import Check
from qpwm.errors import QpwmError
from qpwm.reporting.table import Table, exactly, row

_UNITS = (
    "Counted are steps of replay and validation, training and held-out histories and their "
    "posteriors, VAE frames, tests, and distinct BD-S targets. A blank place does not exist. "
    "MiniWorld's BD-S target is a booth, and no booth is held out."
)


def isolation_table(
    audits: Mapping[str, Mapping[str, Check]], preset: str, data_seed: int
) -> Table:
    """Raises if anything leaks, so that no such table is ever published."""
    rows = pd.DataFrame(
        row("leaks", domain, place, "shift", exactly(check.leaks)) | {"checked": check.checked}
        for domain, checks in audits.items()
        for place, check in checks.items()
    )
    rows["cell"] = [
        f"{n:,} of {of:,}" for n, of in zip(rows["value"], rows["checked"], strict=True)
    ]
    if len(leaks := rows[rows["value"] > 0]):
        places = "; ".join(leaks["domain"] + " " + leaks["condition"] + ": " + leaks["cell"])
        raise QpwmError(
            f"Held-out values have leaked into {places}. "
            "Take them out of the domain's `id` split and probes, and rebuild its data."
        )
    view = rows.pivot(index="domain", columns="condition", values="cell")
    places_in_order = max((list(checks) for checks in audits.values()), key=len)
    view = view.reindex(index=list(audits), columns=places_in_order).fillna("")
    views = {"held-out values found": view}
    notes = [f"Preset {preset}; data seed {data_seed}; no model is involved.", _UNITS]
    rows = rows.drop(columns="cell").assign(preset=preset, data_seed=data_seed)
    return Table("Isolation of the held-out shifts", rows, views, notes)
