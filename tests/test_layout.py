"""The seams that keep an addition to one file and one line."""

import importlib
import re

from qpwm.envs import ENVS
from qpwm.study.config.loading import load_settings
from qpwm.study.config.suite import SUITE
from qpwm.study.reports.registry import AUDITS, Audit
from qpwm.study.workflow import targets
from tests.running import ROOT

KINDS = r"Tabular|Continuous|BlackBox|Walks|TestFamily|ReturnTests|Posteriors|Domain"


def test_hardly_any_file_asks_which_kind_of_task_it_holds():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("workflow/scripts/*.py")]
    asking = [
        path.name for path in files if re.search(rf"isinstance\([^)]*({KINDS})", path.read_text())
    ]
    assert asking == ["isolation.py"]


def test_a_new_task_and_a_new_audit_are_each_one_entry(monkeypatch):
    monkeypatch.setitem(ENVS, "seventh", ENVS["gridworld"])
    monkeypatch.setitem(AUDITS, "new", Audit(conditions=lambda s: ["qp"]))
    try:
        importlib.reload(targets)
        s = load_settings({"domains": [*SUITE, "seventh"]})
        assert {"table_new", "table_claims"} <= set(targets.in_all(s))
        assert targets.inputs_of(s, "table_new")[-1] == "audits/new/seventh.parquet"
        assert "audits/reliability/seventh.parquet" in targets.inputs_of(s, "table_reliability")
        assert list(targets.contents()["sections"]["Other"]) == ["table_new"]
    finally:
        monkeypatch.undo()
        importlib.reload(targets)
