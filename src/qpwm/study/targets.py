"""Every table and figure, and what it needs. The Snakefile imports this, so it stays light."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from qpwm.domains import LADDER, SUITE
from qpwm.settings import Comparison, Settings
from qpwm.study.audits import audit_of
from qpwm.study.layout import SELECTED, Run, of_the_claims, ours, sensitivity_runs, terminal_runs

METHODS = "base", "rnc", "tr", "md", "bds", "qp"
WITH_ORACLE = ["gridworld", "keybox", "cartpole"]
WITH_CUE = ["gridworld", "keybox", "visual-gridworld", "miniworld", "minigrid"]


class Needs(NamedTuple):
    runs: Sequence[Run] = ()  # evaluated
    yardsticks: Sequence[tuple[str, int]] = ()  # domain and seed
    audit: str = ""
    audited: Sequence[str] = ()  # domains
    selections: Sequence[str] = ()  # methods
    tables: Sequence[str] = ("episodes", "diagnostics")  # of each run

    def files(self) -> list[str]:
        """Within the results folder."""
        return [
            *(f"{run.folder}/{table}.parquet" for run in self.runs for table in self.tables),
            *(f"yardsticks/{d}/{seed}/yardsticks.parquet" for d, seed in self.yardsticks),
            *(f"audits/{self.audit}/{domain}.parquet" for domain in self.audited),
            *(f"selection/{method}.parquet" for method in self.selections),
        ]


def _compared(s: Settings, section: Settings | Comparison) -> Needs:
    return Needs(terminal_runs(s, section.domains, section.conditions))


def _with_yardsticks(s: Settings, section: Settings | Comparison) -> Needs:
    cells = [(domain, seed) for domain in section.domains for seed in s.seeds]
    return _compared(s, section)._replace(yardsticks=cells)


def _reading(table: str) -> Callable[[Settings], Needs]:
    return lambda s: _compared(s, s)._replace(tables=["episodes", table])


def _contrasts(s: Settings) -> Needs:
    others = [condition for condition in s.conditions if condition != "qp"] or ["base"]
    return _compared(s, Comparison(s.domains, [*others, "qp"]))


def _audited(audit: str, domains: list[str]) -> Callable[[Settings], Needs]:
    """On those of these domains that the study has; if it has none, on them all."""
    return lambda s: Needs(audit=audit, audited=[d for d in domains if d in s.domains] or domains)


def _calibration(s: Settings) -> Needs:
    """The paper's domains need TR's model, so a study without it audits its own tasks alone."""
    own = [domain for domain in s.domains if domain in s.tasks]
    return _audited("calibration", WITH_ORACLE * ("tr" in s.conditions or not own) + own)(s)


def _association(s: Settings) -> Needs:
    compared = Comparison(with_shift(s), of_the_claims(s))
    audited = [domain for domain in WITH_ORACLE if domain in compared.domains]
    return _compared(s, compared)._replace(audit="value_range", audited=audited)


def with_shift(s: Settings) -> list[str]:
    """A user's task holds nothing out. A study of those alone falls back on the paper's."""
    return ours(s.domains) or list(SUITE)


def data_domains(s: Settings, report: str) -> list[str]:
    return with_shift(s) if report == "table_isolation" else s.domains


def _selection(s: Settings) -> Needs:
    extra = _wanted(s, REPORTS["table_alternatives"])
    names = [*s.conditions, *(s.alternatives.conditions if extra else [])]
    methods = [method for name in names if (method := s.definitions[name].selected_as)]
    return Needs(selections=list(dict.fromkeys(methods or s.selection.published)))


class Report(NamedTuple):
    function: str  # of `Results`, in qpwm.reporting. A name, so that nothing heavy is imported
    needs: Callable[[Settings], Needs]
    extra: bool = False  # outside `all`, unless `extras` is set


def _both(
    name: str, module: str, needs: Callable[[Settings], Needs], extra: bool = False
) -> dict[str, Report]:
    kinds = "table", "figure"
    return {f"{kind}_{name}": Report(f"{module}:{module}_{kind}", needs, extra) for kind in kinds}


REPORTS = {
    "table_main": Report("main:main_table", lambda s: _with_yardsticks(s, s)),
    "figure_curves": Report("curves:curves_figure", lambda s: _with_yardsticks(s, s)),
    "figure_geometry": Report("geometry:geometry_figure", _reading("geometry")),
    **_both("losses", "losses", _reading("losses")),
    "figure_contrasts": Report("forests:contrasts_figure", _contrasts),
    "table_selection": Report("selection:selection_table", _selection),
    "table_controls": Report("variants:controls_table", lambda s: _compared(s, s.controls)),
    "figure_controls": Report("forests:controls_figure", lambda s: _compared(s, s.controls)),
    "table_architecture": Report(
        "variants:architecture_table", lambda s: _compared(s, s.architecture)
    ),
    "table_spurious": Report("spurious:spurious_table", _audited("spurious", ["gridworld"])),
    "table_target_fit": Report(
        "target_fit:target_fit_table", _audited("target_fit", ["gridworld"])
    ),
    "table_reliability": Report("reliability:reliability_table", _audited("reliability", WITH_CUE)),
    **_both("memory", "memory", _audited("memory", ["gridworld"])),
    **_both("calibration", "calibration", _calibration),
    **_both("test_selection", "families", _audited("test_selection", ["gridworld", "keybox"])),
    **_both("xq", "explanation", _audited("xq", ["cartpole"])),
    **_both("association", "association", _association),
    **_both("sensitivity", "sensitivity", lambda s: Needs(sensitivity_runs(s))),
    "table_memory_sensitivity": Report(
        "memory:memory_sensitivity_table", _audited("memory_sensitivity", ["gridworld"])
    ),
    **_both("coverage", "coverage", lambda s: _with_yardsticks(s, s.coverage)),
    **_both("memory_suite", "memory", _audited("memory", WITH_CUE), extra=True),
    "table_alternatives": Report(
        "variants:alternatives_table", lambda s: _compared(s, s.alternatives), extra=True
    ),
}
# Tables of the data alone, and the stores of each domain that they wait for.
DATA_REPORTS = {
    "table_histories": ["train/posteriors", "train/pairs"],
    "table_isolation": [
        "worlds",
        "train/replay",
        "validation/replay",
        "train/histories",
        "heldout/histories",
        "origins",
        "train/posteriors",
        "heldout/posteriors",
    ],
}
EXPORTS = {"export_heldout": "heldout", "export_train": "train"}  # for models of any framework
EXPORTED = ["histories", "posteriors", "profiles"]  # the stores of that part which they read
# Tables of the published figures and of other tables, and their functions in qpwm.reporting.
COMPARISONS = {
    "table_published": "published:published_table",
    "table_claims": "claims:claims_table",
}
SUMMARIES = ["table_compute", *COMPARISONS, "report"]  # these wait for other targets
_CLAIMED = (
    *("main", "controls", "architecture", "target_fit", "reliability", "memory", "calibration"),
    *("association", "sensitivity", "memory_sensitivity"),
)
QUICKSTART = ["table_main", "figure_curves", "figure_geometry", "figure_losses", "episodes"]
TARGETS = ["all", "quickstart", *REPORTS, *DATA_REPORTS, "episodes", *SUMMARIES]


def in_all(settings: Settings) -> list[str]:
    """The targets of a whole run."""
    names = [name for name, report in REPORTS.items() if _wanted(settings, report)]
    names += [
        name for name in DATA_REPORTS if set(data_domains(settings, name)) <= set(settings.domains)
    ]
    return [*names, "episodes", *SUMMARIES]


def summarised(settings: Settings, summary: str) -> list[str]:
    """The targets that one of the summaries waits for."""
    names = in_all(settings)
    if summary == "table_claims":
        return [name for name in names if name.removeprefix("table_") in _CLAIMED]
    return names[: names.index(summary)]


def _wanted(s: Settings, report: Report) -> bool:
    """Not if it needs a domain or a method that the settings leave out."""
    needs = report.needs(s)
    if (report.extra and not s.extras) or (needs.selections and s.coefficients != SELECTED):
        return False
    names = {*needs.selections, *(run.condition for run in needs.runs)}
    names.update(*(audit_of(needs.audit, domain).conditions(s) for domain in needs.audited))
    methods = {s.definitions[name].like or name for name in names - set(s.conditions)}
    domains = {*needs.audited, *(run.domain for run in needs.runs)}
    known = {*s.domains, *(LADDER if "gridworld" in s.domains else [])}
    return domains <= known and methods & set(METHODS) <= set(s.conditions)
