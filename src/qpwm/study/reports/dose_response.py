"""`table_dose_response` and `figure_dose_response`: what follows as a coefficient is raised."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from qpwm.plotting import canvas
from qpwm.study.reports import chance
from qpwm.study.reports.leads import AT, LEAD, WITHOUT, dose_leads
from qpwm.study.reports.main import QUANTITIES
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Table, pivot, row

_TITLE = "Dose and response"
_NOTE = (
    "Every coefficient is shown, and none was selected. base is each condition at 0. Curve area is "
    "the mean over snapshots on id, so it is higher for a model that learns sooner."
)
_LEADS = (
    "Leads are in points, at equal coefficients, and their intervals are widened for few seeds."
)


def dose_response_table(results: Results) -> Table:
    rows, compared, views = _rows(results), dose_leads(results), {}
    named = rows.assign(run=rows["condition"] + rows["coefficient"].map(" at {:g}".format))
    for domain, own in named.assign(measure=_headings(rows)).groupby("domain", sort=False):
        views[str(domain)] = pivot(own, "run", "measure")
    leads = select(compared, quantity=LEAD)
    leads = leads[leads["domain"].str.contains(AT) & ~leads["domain"].str.contains(WITHOUT)]
    for measure, own in leads.groupby("split", sort=False):
        views[f"leads in {measure}"] = pivot(own, "domain", "condition", 1)
    rows = pd.concat([rows, compared] if len(compared) else [rows]).assign(**results.stamp())
    return Table(_TITLE, rows, views, [*_unlisted(results).notes(), _NOTE, chance.NOTE, _LEADS])


def dose_response_figure(results: Results) -> Figure:
    rows, domains = _rows(results), results.values("domain")
    figure, panels = canvas(len(domains), 3, height=3)
    for domain, line in zip(domains, panels, strict=True):
        own = select(rows.assign(measure=_headings(rows)), domain=domain)
        names = QUANTITIES[results.measure(domain)]
        held_out = "shift" if "shift" in results.splits(domain) else results.splits(domain)[-1]
        responses = f"{names.area} on id", f"{names.level} on {held_out}"
        for condition, runs in own.groupby("condition", sort=False):
            x, style = select(runs, quantity="alignment"), line_style(condition)
            line[0].errorbar(x["coefficient"], x["value"], _arms(x), elinewidth=0.6, **style)
            for axes, name in zip(line[1:], responses, strict=True):
                y = select(runs, measure=name.replace("_", " "))
                axes.errorbar(x["value"], y["value"], _arms(y), elinewidth=0.6, lw=1, **style)
                axes.set(xlabel="alignment", ylabel=name.replace("_", " "))
                if len(x) > 1:  # its largest coefficient, which shows the way that the line runs
                    end = x["value"].iloc[-1], y["value"].iloc[-1]
                    axes.plot(*end, "o", ms=10, mfc="none", color=style["color"])
        least = own.loc[own["coefficient"] > 0, "coefficient"].min()
        line[0].set_xscale("symlog", linthresh=least if least > 0 else 1)
        doses = own["coefficient"].unique()
        line[0].set_xticks(doses, [f"{dose:g}" for dose in doses])
        line[0].set(xlabel="coefficient", ylabel=f"alignment in {domain}")
    note = f"{_NOTE} Bars are 95% intervals, and a ring marks the largest coefficient."
    return finish(figure, _unlisted(results), _TITLE, note)


def _unlisted(results: Results) -> Results:
    """Without the line of coefficients, since each condition has many."""
    return replace(results, conditions={})


def _headings(rows: pd.DataFrame) -> pd.Series:
    quantities = (
        rows["quantity"].replace(chance.HEADINGS | {"timeout": "time-outs"}).str.replace("_", " ")
    )
    return quantities + (" on " + rows["split"]).where(rows["split"] != "", "")


def _arms(rows: pd.DataFrame) -> list[pd.Series]:
    return [(rows[end] - rows["value"]).abs() for end in ("ci_low", "ci_high")]


def _rows(results: Results) -> pd.DataFrame:
    keys = ["domain", "condition", "coefficient"]
    runs = results.episodes[keys].drop_duplicates()
    return pd.DataFrame(
        one | {"coefficient": coefficient}
        for (domain, condition), own in runs.groupby(keys[:2], sort=False)
        for coefficient in sorted(own["coefficient"])
        for one in _figures(results, domain, condition, coefficient)
    )


def _figures(
    results: Results, domain: str, condition: str, coefficient: float
) -> Iterator[dict[str, Any]]:
    run = {"domain": domain, "condition": condition, "coefficient": coefficient}
    names = QUANTITIES[measure := results.measure(domain)]
    finals = select(results.diagnostics, update=results.updates, **run)
    yield from chance.iqd_rows(results, finals, domain, condition)
    curve = select(results.episodes, split="id", **run)
    yield row(names.area, domain, condition, "id", results.mean(curve, measure))
    timeouts = results.mean(results.final(split="id", **run), "timeout")
    yield row("timeout", domain, condition, "id", timeouts)
    for split in results.splits(domain):
        figure = results.mean(results.final(split=split, **run), measure)
        yield row(names.level, domain, condition, split, figure)
