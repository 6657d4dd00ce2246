"""Which targets a study makes, and the files that each one reads.

The Snakefile imports this, so it stays light.
"""

from typing import get_args

from qpwm.envs import MANY_GOALS
from qpwm.study.config.settings import Settings
from qpwm.study.config.suite import METHODS
from qpwm.study.config.validation import refuse, unknown_names
from qpwm.study.reports.declarations import Source, compared
from qpwm.study.reports.registry import AUDITS, REPORTS
from qpwm.study.workflow.layout import SELECTED, Run, report_files

EXPORTS = {"export_heldout": "heldout", "export_train": "train"}  # for models of any framework
EXPORTED = ["histories", "posteriors", "profiles"]  # the stores of that part which they read
QUICKSTART = ["table_main", "figure_curves", "figure_geometry", "figure_losses", "episodes"]
# What each target is made from. Besides the registry's there are `episodes` and the page.
SOURCES = {target: report.source for target, report in REPORTS.items()} | {
    "episodes": "measurements",
    "report": "everything",
}
TARGETS = ["all", "quickstart", *SOURCES]
_SOURCE_ORDER = [*get_args(Source), "everything"]


def in_all(settings: Settings) -> list[str]:
    """List the targets of a whole run, each after any that it waits for.

    Extras come after the paper's tables, so that a figure which both hold is taken from those.
    """
    extras = dict.fromkeys(report.module for report in REPORTS.values() if report.extra)
    modules = dict.fromkeys(  # the page needs the claims
        report.module for report in REPORTS.values() if report.module != "claims"
    )
    refuse(unknown_names("include", settings.include, extras))
    refuse(unknown_names("exclude", settings.exclude, modules))
    wanted = [target for target in REPORTS if is_wanted(settings, target)]
    wanted.sort(key=lambda target: REPORTS[target].extra)
    return sorted([*wanted, "episodes", "report"], key=_stage)


def is_summary(target: str) -> bool:
    """Say whether a target is made from other targets, and so waits for them."""
    return SOURCES[target] not in ("measurements", "data")


def summarised(settings: Settings, summary: str) -> list[str]:
    """List the targets of a whole run that a summary waits for."""
    earlier = [target for target in in_all(settings) if _stage(target) < _stage(summary)]
    chosen = REPORTS[summary].needs(settings).tables if summary in REPORTS else ()
    return [target for target in earlier if target in chosen] if chosen else earlier


def inputs_of(settings: Settings, target: str) -> list[str]:
    """List the files that a target is made from, as paths within the results folder."""
    if is_summary(target):
        return [file for name in summarised(settings, target) for file in report_files(name)]
    if target == "episodes":
        return compared(settings)._replace(run_files=["episodes"]).files()
    return REPORTS[target].needs(settings).files()


def audited_runs(settings: Settings, audit: str, domain: str) -> list[Run]:
    """List the runs whose models an audit reads on a domain. An audit of the tests has none."""
    runs = AUDITS[audit].runs
    return runs(settings, domain) if runs else []


def is_wanted(settings: Settings, target: str) -> bool:
    """Say whether a whole run makes a table or figure.

    It does not make one that is excluded, an extra that was not asked for, or one that needs a
    domain or one of the paper's methods that the settings leave out.
    """
    report = REPORTS[target]
    if report.module in settings.exclude:
        return False
    if report.extra and not (settings.extras or report.module in settings.include):
        return False
    needs = report.needs(settings)
    if needs.selections and settings.coefficients != SELECTED:
        return False
    runs = list(needs.runs)
    for domain in needs.audited:
        runs += (models := audited_runs(settings, needs.audit, domain))
        if AUDITS[needs.audit].runs and not models:
            return False

    domains = {*needs.audited, *(run.domain for run in runs), *dict(needs.stores)}
    allowed = {*settings.domains, *(MANY_GOALS if "gridworld" in settings.domains else [])}
    unlisted = {*needs.selections, *(run.condition for run in runs)} - set(settings.conditions)
    methods = {settings.definitions[name].like or name for name in unlisted} & set(METHODS)
    return domains <= allowed and methods <= set(settings.conditions)


def _stage(target: str) -> int:
    """Give a target's place in the order of sources. A summary waits for the earlier ones."""
    return _SOURCE_ORDER.index(SOURCES[target])
