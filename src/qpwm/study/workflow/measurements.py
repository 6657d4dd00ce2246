"""The files of runs and audits that a study's reports read, and whether each is still current."""

from pathlib import Path

from qpwm.storage.older import stored_name
from qpwm.study.config.settings import Settings
from qpwm.study.storage.frames import load_frames
from qpwm.study.workflow.changes import Outputs
from qpwm.study.workflow.layout import Run, sweep_runs
from qpwm.study.workflow.targets import SOURCES, audited_runs, in_all, inputs_of


def measured_targets(settings: Settings) -> list[str]:
    """List the targets of a whole run that need neither the data nor another target."""
    return [target for target in in_all(settings) if SOURCES[target] == "measurements"]


def measurements(settings: Settings) -> list[str]:
    """List the files that those targets read, as paths within the results folder."""
    names = [name for target in measured_targets(settings) for name in inputs_of(settings, target)]
    # A copy's settings may be a stranger's, and must not lead out of the folder.
    return [name for name in dict.fromkeys(names) if ".." not in Path(name).parts]


def is_current(results: Path, name: str, settings: Settings) -> bool:
    """Say whether a folder has a measurement, and has it from these settings.

    It may be from others, as in a folder whose rerun is not finished.
    """
    stored = stored_name(results, name, load_frames)
    if not (results / stored).exists():
        return False
    models = [f"{run.folder}/model.safetensors" for run in _runs_behind(results, name, settings)]
    return not Outputs(results, settings, with_code=False).changes(stored, models)


def _runs_behind(results: Path, name: str, settings: Settings) -> list[Run]:
    """List the runs that an audit or a selection should have read. Other files have none."""
    match Path(name).with_suffix("").parts:
        case "audits", audit, domain:
            return audited_runs(settings, audit, domain)
        case "selection", method:
            tried = load_frames([results / name])[0]["coefficient"].unique()
            return sweep_runs(
                settings, method, added=list(tried) if settings.selection.grow else []
            )
    return []
