"""The seams that keep an addition to one file and one line."""

import re
import subprocess
import sys

import pytest

from qpwm.envs import ENVS
from qpwm.study.config.loading import load_settings
from qpwm.study.config.suite import SUITE
from qpwm.study.reports import registry
from qpwm.study.workflow import targets
from qpwm.study.workflow.estimate import planned_jobs
from tests.running import ROOT

KINDS = "Tabular|Continuous|Sampled|Projections|Contests|Walks|TestFamily|ReturnTests|Posteriors"
KINDS += "|Domain"


def test_hardly_any_file_asks_which_kind_of_task_it_holds():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("workflow/scripts/*.py")]
    asking = [
        path.name for path in files if re.search(rf"isinstance\([^)]*({KINDS})", path.read_text())
    ]
    assert asking == ["isolation.py"]


def test_a_new_task_is_one_entry(monkeypatch):
    monkeypatch.setitem(ENVS, "seventh", ENVS["gridworld"])
    settings = load_settings({"domains": [*SUITE, "seventh"]})
    assert "audits/reliability/seventh.parquet" in targets.inputs_of(settings, "table_reliability")


def test_every_module_of_the_tables_is_listed_once_and_has_what_it_declares():
    listed = [module for modules in registry.SECTIONS.values() for module in modules]
    assert sorted(listed) == sorted(path.stem for path in registry.TABLES.glob("[a-z]*.py"))
    for report in registry.REPORTS.values():
        assert callable(registry.function_of(report.module, report.kind))
    assert all(callable(registry.function_of(audit, "measure")) for audit in registry.AUDITS)


def test_a_declaration_is_read_with_what_it_uses_and_without_the_rest(tmp_path):
    (module := tmp_path / "new.py").write_text(
        "import not_installed\n"
        "from qpwm.study.reports.declarations import Needs, Report\n"
        "TABLE = Report('A title', 'A guide.', lambda settings: _needs())\n"
        "_AUDIT: str = 'new'\n"
        "def _needs(): return Needs(audit=_AUDIT, audited=['ring'])\n"
        "def table(results): return not_installed.table(results)\n"
    )
    (declared,) = registry.read_declarations(module).values()
    assert declared.needs(None).files() == ["audits/new/ring.parquet"]


def test_the_snakefile_learns_every_targets_inputs_with_no_heavy_import():
    program = (
        "import sys\n"
        "from qpwm.study.config.loading import load_settings\n"
        "from qpwm.study.workflow.targets import in_all\n"
        "in_all(load_settings({'preset': 'smoke'}))\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "qpwm.study.reports.registry" in imported
    assert not {"pandas", "matplotlib", "torch", "sklearn", "scipy"} & set(imported)


@pytest.mark.parametrize(
    "module",
    [
        "calibration",
        "control_tests",
        "reliability",
        "test_selection",
        "histories",
        "isolation",
        "spurious",
    ],
)
def test_a_report_on_the_tests_alone_reads_no_model(module):
    settings = load_settings()
    for report in (report for report in registry.REPORTS.values() if report.module == module):
        needs = report.needs(settings)
        assert needs.files() and not needs.runs and not needs.selections
        assert not any(targets.audited_runs(settings, needs.audit, name) for name in needs.audited)


def test_calibration_on_gridworld_is_three_jobs():
    config = {"domains": "gridworld"}
    jobs = planned_jobs(load_settings(config), [config], "table_calibration")
    assert set(jobs) == {"compile/gridworld", "audit/calibration/gridworld", "table_calibration"}
