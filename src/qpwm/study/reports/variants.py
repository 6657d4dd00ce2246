"""Tables that set variants beside what they vary: controls, architecture and alternatives."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pandas as pd

from qpwm.study.reports import chance
from qpwm.study.reports.main import CONTRASTS, QUANTITIES, scores
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.table import Table, pivot, row

Contrast = tuple[str, str]  # the first condition minus the second
# Section 7.3's order, from QP down to shuffled targets; and its two ends.
_ORDER = "qp", "qp-spurious-equal-energy", "qp-probe-removed", "qp-shuffled"
CORRUPTIONS: list[Contrast] = [*pairwise(_ORDER), (_ORDER[0], _ORDER[-1])]
_NOTE = (
    "Brackets are 95% bootstrap intervals over seeds, then episodes; contrasts are paired. "
    "IQD is measured against the unchanged test metric, whatever a condition was trained on."
)


def controls_table(results: Results) -> Table:
    order = [pair for pair in CORRUPTIONS if set(pair) <= set(results.conditions)]
    return _table(results, "Controls", [*parents(results), *order])


def architecture_table(results: Results) -> Table:
    return _table(results, "The decoder-free architecture", _against(results, "tdmpc-qp"))


def alternatives_table(results: Results) -> Table:
    contrasts = [(other, focus) for focus, other in _against(results, "qp")]
    return _table(results, "Other ways to align the latent", contrasts)


def aligned_controls_table(results: Results) -> Table:
    return _table(results, "Controls of the objective that aligns", parents(results))


def better_tests_table(results: Results) -> Table:
    return _table(results, "Training on the tests that see rewards", parents(results))


def encoders_table(results: Results) -> Table:
    return _table(results, "A convolutional encoder", parents(results))


def parents(results: Results) -> list[Contrast]:
    """Each condition with the one that it is `like`, where both were run."""
    own = results.conditions
    return [(name, own[name]["like"]) for name in own if own[name]["like"] in own]


def variant_rows(results: Results, contrasts: list[Contrast]) -> pd.DataFrame:
    domains = results.values("domain")
    return pd.DataFrame(one for domain in domains for one in _rows(results, domain, contrasts))


def _against(results: Results, focus: str) -> list[Contrast]:
    names = results.values("condition")
    return [(focus, name) for name in names if focus in names and name != focus]


def _rows(results: Results, domain: str, contrasts: list[Contrast]) -> Iterator[dict[str, Any]]:
    names, measure = results.values("condition"), results.measure(domain)
    for split in results.splits(domain):
        played = {name: results.final(domain=domain, condition=name, split=split) for name in names}
        values = {name: results.matched(own, measure) for name, own in played.items()}
        for name, own in played.items():
            yield from scores(results, own, (domain, name, split))
        for a, b in contrasts:
            points = results.interval(QUANTITIES[measure].unit * (values[a] - values[b]))
            yield row(QUANTITIES[measure].contrast, domain, f"{a}-minus-{b}", split, points)
    finals = select(results.diagnostics, domain=domain, update=results.updates)
    iqd = {name: results.matched(select(finals, condition=name), "iqd") for name in names}
    for name in names:
        yield from chance.iqd_rows(results, select(finals, condition=name), domain, name)
    for a, b in contrasts:
        yield row("iqd_difference", domain, f"{a}-minus-{b}", "", results.interval(iqd[a] - iqd[b]))


def _table(results: Results, title: str, contrasts: list[Contrast]) -> Table:
    rows, views = variant_rows(results, contrasts).assign(**results.stamp()), {}
    for domain, own in rows.groupby("domain", sort=False):
        names = QUANTITIES[results.measure(domain)]
        headings = own["quantity"].map(chance.HEADINGS).fillna("IQD")
        own = own.assign(split=own["split"].where(own["split"] != "", headings))
        main = own[own["quantity"].isin([names.level, *chance.HEADINGS])]
        views[f"{domain}, {names.level} and IQD"] = pivot(main, "condition", "split")
        for quantity, heading, digits in [
            (names.contrast, *CONTRASTS[names.contrast]),
            ("iqd_difference", "IQD contrasts", 3),
            ("success_cued", "success on cued episodes", 2),
            ("timeout", "time-outs", 2),
        ]:
            if len(cells := select(own, quantity=quantity)):
                views[f"{domain}, {heading}"] = pivot(cells, "condition", "split", digits)
    return Table(title, rows, views, [*results.notes(), _NOTE, chance.NOTE])
