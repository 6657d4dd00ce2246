"""`table_main`: each method's planning success beside the reference policies, and its IQD."""

from collections.abc import Iterator

import pandas as pd

from qpwm.study.config.settings import REFERENCE_POLICIES
from qpwm.study.reports.declarations import Report, with_references
from qpwm.study.reports.methods import FOCUS
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared import chance
from qpwm.study.reports.shared.performance import (
    CONTRASTS,
    focus_contrasts,
    iqd_contrasts,
    planning_rows,
    suites,
)
from qpwm.study.reports.table import Row, Table, exactly, pivot, row

TABLE = Report(
    "Planning success and latent geometry",
    "Compare a method with simulator-cem, which plans as it does but on the true simulator; the "
    "cued column shows whether it remembers, and an IQD counts only below its chance level.",
    needs=with_references,
)

_HEADINGS = {
    "success": "success",
    "success_cued": "cued",
    "success_uncued": "uncued",
    "timeout": "time-outs",
    "curve_area": "curve area",
    "return": "return",
    "return_area": "curve area",
    **chance.HEADINGS,
    "iqd_difference": f"IQD minus {FOCUS}'s",
    "latent_scale": "mean latent distance",
    "open_loop_observation_mse": "open-loop observation MSE",
    "open_loop_reward_mse": "open-loop reward MSE",
}
_NOTES = [
    "Brackets are 95% bootstrap intervals over seeds, then episodes; contrasts are paired.",
    "Time-outs reach the horizon with no ending and no success. "
    "Curve area is the mean over snapshots, on the splits that they played.",
    chance.NOTE,
]
_REFERENCE_NOTES = {
    "optimal": "Cued episodes start by showing the cue; in Key-Box and CartPole all count as cued. "
    "memoryless is a proved upper bound. On shift, the reference policies are not told "
    "which hidden value is the held-out one. "
    "CartPole's optimal is a fixed controller.",
    "solver": "solver acts on the exact belief, greedily in discounted values, which may be a "
    "point-based bound.",
}
_RETURN_NOTE = (
    "A task that defines no success has its return instead: the undiscounted sum of an episode's "
    "rewards. No mean over tasks includes it."
)
_SUITE_NOTE = "A mean over tasks weighs them equally. On delay it leaves out CartPole."


def table(results: Results) -> Table:
    """Tabulate QP's leads over the suite, and then each domain's scores, leads and geometry."""
    found: list[Row] = []
    for name, domains in suites(results).items():
        found += focus_contrasts(results, name, domains)
    for domain in results.values("domain"):
        found += planning_rows(results, domain)
        found += focus_contrasts(results, domain, [domain])
        found += _geometry_rows(results, domain)
    rows = pd.DataFrame(found).assign(**results.stamp())

    notes = results.notes() + _NOTES
    notes += [note for name, note in _REFERENCE_NOTES.items() if name in set(rows["condition"])]
    if suites(results):
        notes.append(_SUITE_NOTE)
    if "return" in set(rows["quantity"]):
        notes.append(_RETURN_NOTE)
    return Table(TABLE.title, rows, dict(_views(rows)), notes)


def _views(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the headed views: success across domains, and then each domain in full."""
    success = select(rows, quantity="success")
    if success["domain"].nunique() > 1:
        methods = success[~success["condition"].isin(REFERENCE_POLICIES)]
        for split, cells in methods.groupby("split", sort=False):
            yield f"success on {split}", pivot(cells, "domain", "condition")
    for domain, of_domain in rows.groupby("domain", sort=False):
        is_contrast = of_domain["quantity"].isin(CONTRASTS)
        levels = of_domain[~is_contrast].replace({"quantity": _HEADINGS})
        for split, cells in levels.groupby("split", sort=False):
            if split:
                yield f"{domain}, {split}", pivot(cells, "condition", "quantity")
                continue
            if "first" in cells:  # a method's IQD minus QP's goes on that method's line
                cells = cells.assign(condition=cells["first"].fillna(cells["condition"]))
            heading = f"{domain}, latent geometry and prediction"
            yield heading, pivot(cells, "condition", "quantity", digits=3)
        for quantity, cells in of_domain[is_contrast].groupby("quantity", sort=False):
            heading, digits = CONTRASTS[quantity]
            yield f"{domain}, {heading}", pivot(cells, "condition", "split", digits)


def _geometry_rows(results: Results, domain: str) -> Iterator[Row]:
    """Yield each method's IQD and its gap to QP's, its latent's scale and its open-loop errors."""
    finals = results.final_diagnostics(domain=domain)
    for condition, models in finals.groupby("condition", sort=False):
        yield from chance.iqd_rows(results, models, domain, condition)
    yield from iqd_contrasts(results, finals, domain, "")
    for condition, models in finals.groupby("condition", sort=False):
        for quantity in ("latent_scale", "open_loop_observation_mse", "open_loop_reward_mse"):
            yield row(quantity, domain, condition, "", exactly(models[quantity].mean(skipna=False)))
