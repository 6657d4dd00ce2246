"""The files of runs and audits that a study's reports read, and whether each is still current."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from qpwm.audits import AUDITS
from qpwm.config.settings import Settings
from qpwm.io.frames import WHY_NOT, conditions_of, load_frames
from qpwm.workflow import layout
from qpwm.workflow.finished import agrees, shared_settings
from qpwm.workflow.layout import SELECTED, Run
from qpwm.workflow.targets import REPORTS, audited_runs, in_all, inputs_of, stored_name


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
    rows, (found,) = load_frames([results / name])
    runs = _runs_behind(name, s)
    expected = shared_settings(s)
    if runs and runs[0].series == layout.TERMINAL:
        expected["curves"] = s.evaluation.curves
    if name.startswith("selection/"):
        found = {"selected_by": "final", **found}
    if not agrees(found, expected):
        return False
    if not runs or WHY_NOT in found:
        return True
    trained = conditions_of([found]) if "condition" in found else found.get("conditions", {})
    configs = {run: layout.training_config(s, *run[:-1]) for run in runs}
    return (
        set(rows["seed"]) == {run.seed for run in runs}
        and any(found["training"] == asdict(config.training) for config in configs.values())
        and all(
            agrees(trained[run.condition], _as_trained(run, asdict(config.condition)))
            if run.condition in trained
            else run.series == layout.SWEEP
            for run, config in configs.items()
        )
    )


def _runs_behind(name: str, s: Settings) -> list[Run]:
    first, *rest = name.removesuffix(".parquet").split("/")
    if first == "audits":
        name = next(name for name in AUDITS if stored_name(name) == rest[0])
        return audited_runs(s, name, rest[1])
    if first == "selection":
        return layout.sweep_runs(s, rest[0])
    if first == "yardsticks":
        return []
    domain, condition, coefficient, seed, _ = rest
    return [Run(first, domain, condition, coefficient, int(seed))]


def _as_trained(run: Run, condition: dict[str, Any]) -> dict[str, Any]:
    if selected := run.coefficient == SELECTED:
        del condition["coefficient"]
    return condition | {"selected": selected}
