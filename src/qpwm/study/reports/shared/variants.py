"""The form of a table that sets variants, such as controls, beside the methods that they vary."""

from collections.abc import Iterator

import pandas as pd

from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared import chance
from qpwm.study.reports.shared.performance import CONTRASTS, QUANTITIES, score_rows
from qpwm.study.reports.table import Row, Table, contrast_row, pivot

Contrast = tuple[str, str]  # the first condition minus the second
_NOTE = (
    "Brackets are 95% bootstrap intervals over seeds, then episodes; contrasts are paired. "
    "IQD is measured against the unchanged test metric, whatever a condition was trained on."
)


def variants_table(results: Results, title: str, contrasts: list[Contrast]) -> Table:
    """Tabulate every condition's success and IQD, and the given contrasts between them."""
    rows, views = variant_rows(results, contrasts).assign(**results.stamp()), {}
    for domain, cells in rows.groupby("domain", sort=False):
        quantities = QUANTITIES[results.measure(domain)]
        # A figure of the latent has no split, so its column takes the quantity's name.
        headings = cells["quantity"].map(chance.HEADINGS).fillna("IQD")
        cells = cells.assign(split=cells["split"].where(cells["split"] != "", headings))
        levels = cells[cells["quantity"].isin([quantities.level, *chance.HEADINGS])]
        views[f"{domain}, {quantities.level} and IQD"] = pivot(levels, "condition", "split")
        for quantity, heading, digits in [
            (quantities.contrast, *CONTRASTS[quantities.contrast]),
            ("iqd_difference", "IQD contrasts", 3),
            ("success_cued", "success on cued episodes", 2),
            ("timeout", "time-outs", 2),
        ]:
            if len(shown := select(cells, quantity=quantity)):
                views[f"{domain}, {heading}"] = pivot(shown, "condition", "split", digits)
    return Table(title, rows, views, [*results.notes(), _NOTE, chance.NOTE])


def variant_rows(results: Results, contrasts: list[Contrast]) -> pd.DataFrame:
    """Make the tidy rows of such a table, for all domains."""
    rows: list[Row] = []
    for domain in results.values("domain"):
        rows += _domain_rows(results, domain, contrasts)
    return pd.DataFrame(rows)


def against_parents(results: Results) -> list[Contrast]:
    """Pair each condition with the one that it is `like`, where both were run."""
    return [
        (name, trained["like"])
        for name, trained in results.conditions.items()
        if trained["like"] in results.conditions
    ]


def against_the_rest(results: Results, focus: str) -> list[Contrast]:
    """Pair one condition with each of the others, if it was run."""
    names = results.values("condition")
    return [(focus, name) for name in names if name != focus] if focus in names else []


def _domain_rows(results: Results, domain: str, contrasts: list[Contrast]) -> Iterator[Row]:
    """Yield one domain's scores and contrasts on each split, and then those of IQD."""
    names, measure = results.values("condition"), results.measure(domain)
    quantity, unit = QUANTITIES[measure].contrast, QUANTITIES[measure].unit
    for split in results.splits(domain):
        values = {}
        for name in names:
            episodes = results.final(domain=domain, condition=name, split=split)
            values[name] = results.matched(episodes, measure)
            yield from score_rows(results, episodes, domain, name, split)
        for first, second in contrasts:
            lead = results.interval(unit * (values[first] - values[second]))
            yield contrast_row(quantity, domain, first, second, split, lead)
    iqd = {}
    for name in names:
        models = results.final_diagnostics(domain=domain, condition=name)
        iqd[name] = results.matched(models, "iqd")
        yield from chance.iqd_rows(results, models, domain, name)
    for first, second in contrasts:
        gap = results.interval(iqd[first] - iqd[second])
        yield contrast_row("iqd_difference", domain, first, second, "", gap)
