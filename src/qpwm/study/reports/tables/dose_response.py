"""`table_dose_response` and `figure_dose_response`: what follows as a coefficient is raised."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from qpwm.plotting import canvas
from qpwm.study.reports.declarations import Needs, Report
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared import chance
from qpwm.study.reports.shared.leads import LEAD, Case, lead_rows
from qpwm.study.reports.shared.performance import QUANTITIES
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Row, Table, pivot, row
from qpwm.study.workflow.layout import dose_runs

TABLE = Report(
    "Dose and response",
    "Compare qp-stress with tr at each one's best, since their coefficients have other scales.",
    needs=lambda settings: Needs(dose_runs(settings)),
    extra=True,
    varying=["coefficient"],
)
FIGURE = TABLE._replace(
    title="More alignment, and what follows",
    guide="If geometry helps, qp-stress rises to the right, above tr, which has the same "
    "information, and above the shuffled targets, which have none.",
)

_NOTE = (
    "Every coefficient is shown, and none was selected. base is each condition at 0. Curve area is "
    "the mean over snapshots on id, so it is higher for a model that learns sooner."
)
_LEADS_NOTE = (
    "Leads are in points, at equal coefficients, and their intervals are widened for few seeds."
)


def table(results: Results) -> Table:
    """Tabulate each condition at each coefficient, and the leads at equal coefficients."""
    rows, leads, views = _rows(results), _leads_at_equal_doses(results), {}
    runs = rows["condition"] + rows["coefficient"].map(" at {:g}".format)
    for domain, cells in rows.assign(run=runs, measure=_headings(rows)).groupby(
        "domain", sort=False
    ):
        views[str(domain)] = pivot(cells, "run", "measure")
    for measure, cells in select(leads, quantity=LEAD, pool="").groupby("split", sort=False):
        views[f"leads in {measure}"] = pivot(cells, "domain", "condition", 1)
    rows = pd.concat([rows, leads] if len(leads) else [rows]).assign(**results.stamp())
    notes = [*_without_coefficients(results).notes(), _NOTE, chance.NOTE, _LEADS_NOTE]
    return Table(TABLE.title, rows, views, notes)


def figure(results: Results) -> Figure:
    """Plot alignment against the coefficient, and two measures of control against alignment."""
    rows, domains = _rows(results), results.values("domain")
    drawn, panels = canvas(len(domains), 3, height=3)
    for domain, (by_dose, *by_alignment) in zip(domains, panels, strict=True):
        of_domain = select(rows, domain=domain)
        quantities, splits = QUANTITIES[results.measure(domain)], results.splits(domain)
        held_out = "shift" if "shift" in splits else splits[-1]
        outcomes = [(quantities.area, "id"), (quantities.level, held_out)]
        for condition, runs in of_domain.groupby("condition", sort=False):
            x, style = select(runs, quantity="alignment"), line_style(condition)
            by_dose.errorbar(x["coefficient"], x["value"], _error_bars(x), elinewidth=0.6, **style)
            for axes, (quantity, split) in zip(by_alignment, outcomes, strict=True):
                y = select(runs, quantity=quantity, split=split)
                axes.errorbar(x["value"], y["value"], _error_bars(y), elinewidth=0.6, lw=1, **style)
                axes.set(xlabel="alignment", ylabel=_headings(y).iloc[0])
                if len(x) > 1:  # its largest coefficient, which shows the way that the line runs
                    end = x["value"].iloc[-1], y["value"].iloc[-1]
                    axes.plot(*end, "o", ms=10, mfc="none", color=style["color"])
        doses = of_domain["coefficient"].unique()
        by_dose.set_xscale("symlog", linthresh=min(doses[doses > 0], default=1))
        by_dose.set_xticks(doses, [f"{dose:g}" for dose in doses])
        by_dose.set(xlabel="coefficient", ylabel=f"alignment in {domain}")
    note = f"{_NOTE} Bars are 95% intervals, and a ring marks the largest coefficient."
    return finish(drawn, _without_coefficients(results), TABLE.title, note)


def _leads_at_equal_doses(results: Results) -> pd.DataFrame:
    """Compare the methods as `table_leads` does, with each coefficient standing for a task."""
    keys = ["domain", "coefficient"]
    runs = results.episodes[results.episodes["condition"] != "base"]  # which has no dose
    doses = runs[keys].drop_duplicates()
    cases = [Case(task, dose) for task, dose in doses.itertuples(index=False)]
    labels = doses.assign(case=[case.label for case in cases])

    def by_case(rows: pd.DataFrame) -> pd.DataFrame:
        """Drop `base`, and put each row's case in place of its domain."""
        labelled = rows[rows["condition"] != "base"].merge(labels, on=keys)
        return labelled.assign(domain=labelled["case"])

    episodes, diagnostics = by_case(results.episodes), by_case(results.diagnostics)
    return lead_rows(replace(results, episodes=episodes, diagnostics=diagnostics), cases)


def _without_coefficients(results: Results) -> Results:
    """Drop the conditions, so that the notes list no coefficients: here each has many."""
    return replace(results, conditions={})


def _headings(rows: pd.DataFrame) -> pd.Series:
    """Name each row's quantity and split for people, as in "curve area on id"."""
    quantities = rows["quantity"].replace(chance.HEADINGS | {"timeout": "time-outs"})
    splits = (" on " + rows["split"]).where(rows["split"] != "", "")
    return quantities.str.replace("_", " ") + splits


def _error_bars(rows: pd.DataFrame) -> list[pd.Series]:
    """Give how far each row's interval reaches below and above its estimate."""
    return [(rows[end] - rows["value"]).abs() for end in ("ci_low", "ci_high")]


def _rows(results: Results) -> pd.DataFrame:
    """Gather the rows of every domain, condition and coefficient, by rising coefficient."""
    runs = results.episodes[["domain", "condition", "coefficient"]].drop_duplicates()
    return pd.DataFrame(
        found | {"coefficient": coefficient}
        for (domain, condition), doses in runs.groupby(["domain", "condition"], sort=False)
        for coefficient in sorted(doses["coefficient"])
        for found in _rows_at_dose(results, domain, condition, coefficient)
    )


def _rows_at_dose(
    results: Results, domain: str, condition: str, coefficient: float
) -> Iterator[Row]:
    """Yield one condition's alignment, curve area, time-outs and scores at one coefficient."""
    run = {"domain": domain, "condition": condition, "coefficient": coefficient}
    measure = results.measure(domain)
    yield from chance.iqd_rows(results, results.final_diagnostics(**run), domain, condition)
    curve = select(results.episodes, split="id", **run)
    yield row(QUANTITIES[measure].area, domain, condition, "id", results.mean(curve, measure))
    timeouts = results.mean(results.final(split="id", **run), "timeout")
    yield row("timeout", domain, condition, "id", timeouts)
    for split in results.splits(domain):
        score = results.mean(results.final(split=split, **run), measure)
        yield row(QUANTITIES[measure].level, domain, condition, split, score)
