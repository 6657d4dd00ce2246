"""The files of runs and audits that a study's reports read, and whether each is still current."""

from pathlib import Path

from qpwm.study.config.settings import Settings
from qpwm.study.reports.registry import AUDITS
from qpwm.study.storage.frames import load_frames
from qpwm.study.workflow.changes import Outputs
from qpwm.study.workflow.layout import Run, sweep_runs
from qpwm.study.workflow.targets import REPORTS, audited_runs, in_all, inputs_of, stored_name


def measured(s: Settings) -> list[str]:
    """The targets that need neither the data nor another target."""
    return [target for target in in_all(s) if target in (*REPORTS, "episodes")]


def measurements(s: Settings) -> list[str]:
    names = dict.fromkeys(name for target in measured(s) for name in inputs_of(s, target))
    return [name for name in names if ".." not in Path(name).parts]  # a copy may be a stranger's


def is_current(results: Path, name: str, s: Settings) -> bool:
    """False for a file from other settings, as in a folder whose rerun is not finished."""
    if not (results / name).exists():
        return False
    inputs = [f"{run.folder}/model.safetensors" for run in _runs_behind(results, name, s)]
    return not Outputs(results, s, with_custom=False).changes(name, inputs)


def _runs_behind(results: Path, name: str, s: Settings) -> list[Run]:
    """Return the runs that an audit or a selection should have read."""
    first, *rest = name.removesuffix(".parquet").split("/")
    if first == "audits":
        name = next(name for name in AUDITS if stored_name(name) == rest[0])
        return audited_runs(s, name, rest[1])
    if first == "selection":
        tried = load_frames([results / name])[0]["coefficient"].unique()
        return sweep_runs(s, rest[0], added=list(tried) if s.selection.grow else [])
    return []
