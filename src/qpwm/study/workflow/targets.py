"""Every table and figure, and what it needs. The Snakefile imports this, so it stays light."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from qpwm.envs import MANY_GOALS
from qpwm.errors import QpwmError
from qpwm.parsing import read_yaml
from qpwm.study.config.loading import TEMPLATES
from qpwm.study.config.settings import Comparison, Settings
from qpwm.study.config.suite import METHODS
from qpwm.study.config.validation import unknown_names
from qpwm.study.reports.registry import AUDITS, audit_on, no_models
from qpwm.study.workflow.layout import (
    SELECTED,
    Run,
    dose_runs,
    report_files,
    sensitivity_runs,
    terminal_runs,
)

_VARIANTS = "alternatives", "aligned_controls", "better_tests", "encoders"  # sections of the extras


class Needs(NamedTuple):
    runs: Sequence[Run] = ()  # evaluated
    references: Sequence[tuple[str, int]] = ()  # the reference policies, by domain and seed
    audit: str = ""
    audited: Sequence[str] = ()  # domains
    selections: Sequence[str] = ()  # methods
    tables: Sequence[str] = ("episodes", "diagnostics")  # of each run

    def files(self) -> list[str]:
        """Within the results folder."""
        return [
            *(f"{run.folder}/{table}.parquet" for run in self.runs for table in self.tables),
            *(f"yardsticks/{d}/{seed}/yardsticks.parquet" for d, seed in self.references),
            *(f"audits/{stored_name(self.audit)}/{domain}.parquet" for domain in self.audited),
            *(f"selection/{method}.parquet" for method in self.selections),
        ]


class Report(NamedTuple):
    function: str  # of `Results`. A name, so that nothing heavy is imported
    needs: Callable[[Settings], Needs]
    extra: bool = False  # outside `all`, unless `extras` or `include` adds it
    varying: Sequence[str] = ()  # the settings in which its runs may differ


def stored_name(audit: str) -> str:
    return AUDITS[audit].stored_as or audit


def audited_runs(s: Settings, name: str, domain: str) -> list[Run]:
    audit = audit_on(name, domain)
    if audit.by_kl_weight:
        sweep = replace(s.sensitivity, domain=domain)
        return sensitivity_runs(replace(s, conditions=audit.conditions(s), sensitivity=sweep))
    runs = terminal_runs(s, [domain], audit.conditions(s))
    return [run for run in runs if run.seed in s.seeds[: audit.seeds]]


def _compared(s: Settings, section: Settings | Comparison) -> Needs:
    return Needs(terminal_runs(s, section.domains, section.conditions))


def _section(name: str, s: Settings) -> Needs:
    return _compared(s, getattr(s, name))


def _with_references(s: Settings, section: Settings | Comparison) -> Needs:
    cells = [(domain, seed) for domain in section.domains for seed in s.seeds]
    return _compared(s, section)._replace(references=cells)


def _reading(table: str) -> Callable[[Settings], Needs]:
    return lambda s: _compared(s, s)._replace(tables=["episodes", table])


def _contrasts(s: Settings) -> Needs:
    others = [condition for condition in s.conditions if condition != "qp"] or ["base"]
    return _compared(s, Comparison(s.domains, [*others, "qp"]))


def _selection(s: Settings) -> Needs:
    extras = [one for one in _VARIANTS if _wanted(s, f"table_{one}")]
    names = [*s.conditions, *(name for one in extras for name in getattr(s, one).conditions)]
    methods = [method for name in names if (method := s.definitions[name].selected_as)]
    return Needs(selections=list(dict.fromkeys(methods or s.selection.published)))


def _audited(name: str, s: Settings) -> Needs:
    audit = AUDITS[name]
    runs = terminal_runs(s, audit.evaluated(s), audit.conditions(s)) if audit.evaluated else []
    return Needs(runs, audit=name, audited=audit.domains(s))


def _leads(s: Settings) -> Needs:
    graded = _audited("severity", s) if _wanted(s, "table_severity") else Needs()
    return graded._replace(runs=_compared(s, s).runs)


def _both(
    module: str, needs: Callable[[Settings], Needs], *varying: str, extra: bool = False
) -> dict[str, Report]:
    name = module.rpartition(".")[2]
    return {
        f"{kind}_{name}": Report(f"{module}:{name}_{kind}", needs, extra, varying)
        for kind in ("table", "figure")
    }


REPORTS = {
    "table_main": Report("study.reports.main:main_table", lambda s: _with_references(s, s)),
    "figure_curves": Report("study.reports.curves:curves_figure", lambda s: _with_references(s, s)),
    "figure_geometry": Report("study.reports.geometry:geometry_figure", _reading("geometry")),
    **_both("study.reports.losses", _reading("losses")),
    "figure_contrasts": Report("study.reports.forests:contrasts_figure", _contrasts),
    "table_leads": Report("study.reports.leads:leads_table", _leads),
    "table_selection": Report("study.reports.selection:selection_table", _selection),
    "table_controls": Report(
        "study.reports.variants:controls_table", lambda s: _compared(s, s.controls)
    ),
    "figure_controls": Report(
        "study.reports.forests:controls_figure", lambda s: _compared(s, s.controls)
    ),
    "table_architecture": Report(
        "study.reports.variants:architecture_table", lambda s: _compared(s, s.architecture)
    ),
    **{
        f"{kind}_{name}": Report(
            f"study.reports.{name}:{kind}", partial(_audited, name), audit.extra
        )
        for name, audit in AUDITS.items()
        for kind in ["table", "figure"][: 1 + audit.figure]
        if not audit.pooled
    },
    **_both("study.reports.sensitivity", lambda s: Needs(sensitivity_runs(s)), "kl_weight"),
    **_both("study.reports.coverage", lambda s: _with_references(s, s.coverage)),
    **{
        f"table_{name}": Report(
            f"study.reports.variants:{name}_table", partial(_section, name), extra=True
        )
        for name in _VARIANTS
    },
    **_both(
        "study.reports.dose_response", lambda s: Needs(dose_runs(s)), "coefficient", extra=True
    ),
}
DATA_REPORTS = {f"table_{name}": audit for name, audit in AUDITS.items() if audit.pooled}
EXPORTS = {"export_heldout": "heldout", "export_train": "train"}  # for models of any framework
EXPORTED = ["histories", "posteriors", "profiles"]  # the stores of that part which they read
# Tables of the published figures and of other tables, and their functions.
COMPARISONS = {
    "table_published": "study.claims.published:published_table",
    "table_claims": "study.claims.claims_table:claims_table",
}
SUMMARIES = ["table_compute", *COMPARISONS, "report"]  # these wait for other targets
_CLAIMED = (
    *("main", "controls", "architecture", "target_fit", "reliability", "memory", "calibration"),
    *("association", "sensitivity", "memory_sensitivity"),
)
QUICKSTART = ["table_main", "figure_curves", "figure_geometry", "figure_losses", "episodes"]
TARGETS = ["all", "quickstart", *REPORTS, *DATA_REPORTS, "episodes", *SUMMARIES]


def in_all(s: Settings) -> list[str]:
    """The targets of a whole run."""
    extras = dict.fromkeys(_stem(name) for name, report in REPORTS.items() if report.extra)
    for problem in unknown_names("include", s.include, extras):
        raise QpwmError(problem)
    names = [name for name in REPORTS if _wanted(s, name)]
    names += [
        name for name, audit in DATA_REPORTS.items() if set(audit.domains(s)) <= set(s.domains)
    ]
    return [*names, "episodes", *SUMMARIES]


def summarised(settings: Settings, summary: str) -> list[str]:
    """The targets that one of the summaries waits for."""
    names = in_all(settings)
    if summary == "table_claims":
        return [name for name in names if name.removeprefix("table_") in _CLAIMED]
    return names[: names.index(summary)]


def inputs_of(s: Settings, target: str) -> list[str]:
    """Within the results folder: what a target's rule reads, and `qpwm report` too."""
    if target in SUMMARIES:
        return [file for name in summarised(s, target) for file in report_files(name)]
    if audit := DATA_REPORTS.get(target):
        stores = ((d, store) for d in audit.domains(s) for store in ("task", *audit.reads(d)))
        return [f"data/{domain}/{store}.zarr" for domain, store in stores]
    if target == "episodes":
        return _compared(s, s)._replace(tables=["episodes"]).files()
    return REPORTS[target].needs(s).files()


def contents() -> dict[str, Any]:
    """The report's sections and departures. A target that no section lists goes under "Other"."""
    found = read_yaml(TEMPLATES / "contents.yaml")
    listed = {target for entries in found["sections"].values() for target in entries}
    for target in (name for name in (*REPORTS, *DATA_REPORTS) if name not in listed):
        found["sections"].setdefault("Other", {})[target] = [target, ""]
    return found


def _stem(target: str) -> str:
    return target.partition("_")[2]


def _wanted(s: Settings, target: str) -> bool:
    """Not if it needs a domain or a method that the settings leave out."""
    if REPORTS[target].extra and not (s.extras or _stem(target) in s.include):
        return False
    needs = REPORTS[target].needs(s)
    if needs.selections and s.coefficients != SELECTED:
        return False
    names = {*needs.selections, *(run.condition for run in needs.runs)}
    for audit in (audit_on(needs.audit, domain) for domain in needs.audited):
        if audit.conditions is not no_models and not audit.conditions(s):
            return False
        names.update(audit.conditions(s))
    methods = {s.definitions[name].like or name for name in names - set(s.conditions)}
    domains = {*needs.audited, *(run.domain for run in needs.runs)}
    known = {*s.domains, *(MANY_GOALS if "gridworld" in s.domains else [])}
    return domains <= known and methods & set(METHODS) <= set(s.conditions)
